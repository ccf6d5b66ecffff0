#include "compiler/sources.h"

#include <algorithm>
#include <array>
#include <optional>

#include "cache/files.h"
#include "cache/hash.h"
#include "cache/scanner.h"
#include "cache/text.h"
#include "compiler/directives.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// The prelude has what kernels use from these, so including one does nothing.
constexpr auto standard_headers = std::to_array<std::string_view>(
    {"algorithm", "cmath", "complex", "cstddef", "cstdint", "cstdlib", "limits", "math.h",
     "stddef.h", "stdint.h", "stdlib.h", "type_traits"});

std::string virtual_path(std::size_t index) { return fmt::format("/source/{}.h", index); }

struct Include {
  std::string_view name;
  bool quoted;
};

std::optional<Include> as_include(std::string_view directive) {
  Scanner in(directive);
  if (!in.accept("include")) return std::nullopt;
  const std::string_view rest = in.rest();
  const bool quoted = rest.starts_with('"');
  const std::size_t close = rest.find(quoted ? '"' : '>', 1);
  if ((!quoted && !rest.starts_with('<')) || close == std::string_view::npos) return std::nullopt;
  return Include{rest.substr(1, close - 1), quoted};
}

std::optional<fs::path> locate(Include include, const fs::path& includer,
                               std::vector<fs::path> folders) {
  if (include.quoted) folders.insert(folders.begin(), includer.parent_path());
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (fs::is_regular_file(folder / include.name, ignored)) return folder / include.name;
  }
  return std::nullopt;
}

}  // namespace

Sources::Sources(const fs::path& path, std::string content,
                 const std::vector<std::string>& include_folders) {
  std::vector<fs::path> folders;
  folders.reserve(include_folders.size());
  for (const std::string& folder : include_folders) folders.push_back(path.parent_path() / folder);
  files_.push_back({virtual_path(0), path, std::move(content)});
  Hasher hasher;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows as includes are found.
  for (std::size_t i = 0; i < files_.size(); ++i) {
    std::string rewritten = with_virtual_includes(files_[i], folders);
    hasher.add(rewritten);
    files_[i].content = std::move(rewritten);
  }
  digest_ = hasher.digest();
}

// A header that is not found stays as it is: an error if the compiler gets to it, and else
// harmless.
std::string Sources::with_virtual_includes(File file, const std::vector<fs::path>& folders) {
  const std::string_view source = file.content;
  std::string rewritten;
  std::size_t copied = 0;
  for (const Directive& directive : find_directives(source)) {
    const auto include = as_include(directive.text);
    if (!include) continue;
    const auto header = locate(*include, file.real_path, folders);
    if (!header && std::ranges::count(standard_headers, include->name) == 0) continue;
    rewritten += source.substr(copied, directive.begin - copied);
    if (header) rewritten += fmt::format("#include \"{}\"", add(*header));
    const std::string_view replaced =
        source.substr(directive.begin, directive.end - directive.begin);
    rewritten.append(std::ranges::count(replaced, '\n'), '\n');
    copied = directive.end;
  }
  return rewritten += source.substr(copied);
}

const std::string& Sources::add(const fs::path& path) {
  for (const File& file : files_) {
    std::error_code ignored;
    if (fs::equivalent(file.real_path, path, ignored)) return file.virtual_path;
  }
  files_.push_back({virtual_path(files_.size()), path, read_text_file(path)});
  return files_.back().virtual_path;
}

std::string Sources::with_real_paths(std::string diagnostics) const {
  for (const File& file : files_) {
    const std::string real = file.real_path.string();
    for (std::size_t at = diagnostics.find(file.virtual_path); at != std::string::npos;
         at = diagnostics.find(file.virtual_path, at + real.size())) {
      diagnostics.replace(at, file.virtual_path.size(), real);
    }
  }
  return diagnostics;
}

}  // namespace kernary
