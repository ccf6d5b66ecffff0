#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "cache/base/limits.h"

namespace kernary {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Throws "cannot ACTION PATH: " and what `errno` says, with the code `io`.
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path);

std::string read_file(const std::filesystem::path& path);

/// Reads UTF-8 text as it comes, with `\n` for each way to end a line. Refuses UTF-16 and binary
/// files.
class TextReader {
 public:
  /// The descriptor is borrowed. The name is for messages.
  TextReader(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  /// Waits for more, and appends it. Returns false at the end.
  bool append_to(std::string& text);
  /// All the text, without a byte order mark.
  std::string read_all(const Limit& bytes);

 private:
  int descriptor_;
  std::string name_;
  bool is_at_start_ = true;
  bool follows_return_ = false;
};

/// As `TextReader::read_all`. It may be a pipe, if something writes to that.
std::string read_text_file(const std::filesystem::path& path,
                           const Limit& bytes = limits::file_bytes);

/// Returns false, with `errno` set, if not everything could be written.
bool write_all(int descriptor, std::string_view bytes);

/// A file that takes the place of another all at once, or is removed and leaves no trace. It keeps
/// the old file's mode, access list and, where that is allowed, its owner and group. If the
/// destination is a symbolic link, the file that the link names is replaced.
class Replacement {
 public:
  explicit Replacement(std::filesystem::path destination);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// Where the new content stands until `commit`.
  [[nodiscard]] const std::filesystem::path& path() const { return temporary_; }
  void write(std::string_view bytes);
  void commit();

 private:
  void copy_permissions() const;

  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  Descriptor file_;
};

void replace_file(const std::filesystem::path& path, std::string_view content);

/// Throws now if a `Replacement` of the file would fail later. Changes nothing.
void require_writable(const std::filesystem::path& path);

/// As `require_writable`, for a file whose folder `make_folder_for` will create.
void require_creatable(const std::filesystem::path& path);

/// Creates the folder in which the file's content will stand, and returns it.
std::filesystem::path make_folder_for(const std::filesystem::path& file);

/// Throws if writing the output would destroy the input.
void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

/// Where the content of a path is or will be: the end of its chain of symbolic links.
std::filesystem::path link_target(std::filesystem::path path);

}  // namespace kernary
