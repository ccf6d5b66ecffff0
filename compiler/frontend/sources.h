#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/library_headers.h"

namespace kernary {

class TritonCompiler;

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

  /// A Python kernel file and the modules beside it, which only that compiler can read.
  Sources(std::vector<File> files, std::shared_ptr<TritonCompiler> triton);

  /// The kernel file is the first.
  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  [[nodiscard]] const std::string& digest() const { return digest_; }
  /// Those that the files include, other than standard ones that they have no need of.
  [[nodiscard]] const std::set<std::string>& library_headers() const { return library_headers_; }
  [[nodiscard]] bool includes(Library library) const;
  /// Each kernel file's `plain_functions_in`, by the namespace that it is compiled in.
  [[nodiscard]] const std::map<std::string, WordSet>& plain_functions() const {
    return plain_functions_;
  }
  /// Null for C++.
  [[nodiscard]] TritonCompiler* triton() const { return triton_.get(); }
  /// A compiler's diagnostics, with the paths that the user knows.
  [[nodiscard]] std::string with_real_paths(std::string diagnostics) const;

 private:
  void set_digest();

  std::vector<File> files_;
  std::string digest_;
  std::set<std::string> library_headers_;
  std::map<std::string, WordSet> plain_functions_;
  std::shared_ptr<TritonCompiler> triton_;
};

using SourceSet = std::set<std::shared_ptr<const Sources>>;

}  // namespace kernary
