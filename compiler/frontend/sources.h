#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// The text of a kernel file or a header. It is read more than once, so must be a regular file.
std::string read_source(const std::filesystem::path& path);

/// A kernel file and all that it includes, read once and given names that are the same everywhere.
///
/// The compiler sees these copies and nothing else, so the digest covers exactly what it compiles.
class Sources {
 public:
  struct File {
    std::string virtual_path;
    std::filesystem::path real_path;
    std::string content;  ///< With each #include turned to a virtual path.
  };

  /// `content` is that of the file at `path`. Include folders are relative to that file.
  Sources(const std::filesystem::path& path, std::string content,
          const std::vector<std::string>& include_folders);

  /// Several kernel files, the n-th inside `namespace partN`, and then generated code that uses
  /// them.
  Sources(std::string generated, std::span<const Sources* const> parts);

  /// The kernel file is the first.
  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  [[nodiscard]] const std::string& digest() const { return digest_; }
  /// A compiler's diagnostics, with the paths that the user knows.
  [[nodiscard]] std::string with_real_paths(std::string diagnostics) const;

 private:
  void set_digest();

  std::vector<File> files_;
  std::string digest_;
};

}  // namespace kernary
