#include "compiler/sources.h"

#include <algorithm>
#include <array>
#include <optional>

#include "cache/files.h"
#include "cache/hash.h"
#include "cache/scanner.h"
#include "cache/text.h"
#include "compiler/directives.h"
#include "compiler/embedded.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// The prelude has what kernels use from these, so including one does nothing.
constexpr auto standard_headers = std::to_array<std::string_view>(
    {"algorithm", "cmath", "complex", "cstddef", "cstdint", "cstdlib", "limits", "math.h",
     "stddef.h", "stdint.h", "stdlib.h", "type_traits", "cuda.h", "cuda_runtime.h", "cuda_fp16.h",
     "cuda_bf16.h", "cfloat", "float.h"});

std::string virtual_path(std::size_t index) { return fmt::format("/source/{}.h", index); }

struct Include {
  std::string_view name;
  bool quoted;
};

/// Consumes "name" or <name>, if one is next.
std::optional<Include> read_header_name(Scanner& in) {
  const std::string_view rest = in.rest();
  const bool quoted = rest.starts_with('"');
  const std::size_t close = rest.find(quoted ? '"' : '>', 1);
  if ((!quoted && !rest.starts_with('<')) || close == std::string_view::npos) return std::nullopt;
  in.skip(close + 1);
  return Include{rest.substr(1, close - 1), quoted};
}

bool is_standard(Include include) {
  return std::ranges::count(standard_headers, include.name) != 0;
}

/// A built-in's header is in the library, not on the disk.
const EmbeddedFile* embedded_at(const fs::path& path) {
  const std::string_view text = path.native();
  return text.starts_with(embedded_root) ? find_embedded(text.substr(embedded_root.size()))
                                         : nullptr;
}

std::optional<fs::path> locate(Include include, const fs::path& includer,
                               std::vector<fs::path> folders) {
  if (include.quoted) folders.insert(folders.begin(), includer.parent_path());
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    fs::path path = folder / include.name;
    if (embedded_at(path) != nullptr || fs::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

/// Puts 0 or 1 for each `__has_include(...)`, which the compiler could not answer.
std::string with_headers_tested(std::string text, const fs::path& includer,
                                const std::vector<fs::path>& folders) {
  constexpr std::string_view test = "__has_include";
  for (std::size_t at = text.find(test); at != std::string::npos; at = text.find(test, at + 1)) {
    Scanner in(std::string_view(text).substr(at + test.size()));
    if (!in.accept("(")) continue;
    const auto header = read_header_name(in);
    if (!header || !in.accept(")"))
      fail("{}: __has_include must name its file directly", includer.string());
    const bool found = locate(*header, includer, folders) || is_standard(*header);
    text.replace(at, text.size() - at - in.rest().size(), found ? "1 " : "0 ");
  }
  return text;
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
    const File original = files_[i];  // A copy, because the list may move as it grows.
    std::string rewritten = with_virtual_includes(original, folders);
    hasher.add(rewritten);
    files_[i].content = std::move(rewritten);
  }
  digest_ = hasher.digest();
}

// A header that is not found stays as it is: an error if the compiler gets to it, and else
// harmless.
std::string Sources::with_virtual_includes(const File& file, const std::vector<fs::path>& folders) {
  const std::string_view source = file.content;
  std::string rewritten;
  std::size_t copied = 0;
  for (const Directive& directive : find_directives(source)) {
    Scanner in(directive.text);
    std::string replacement;
    if (const auto include = in.accept("include") ? read_header_name(in) : std::nullopt) {
      const auto header = locate(*include, file.real_path, folders);
      if (!header && !is_standard(*include)) continue;
      if (header) replacement = fmt::format("#include \"{}\"", add(*header));
    } else {
      replacement = "#" + with_headers_tested(directive.text, file.real_path, folders);
      if (replacement == "#" + directive.text) continue;
    }
    rewritten += source.substr(copied, directive.begin - copied);
    rewritten += replacement;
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
    if (file.real_path == path || fs::equivalent(file.real_path, path, ignored))
      return file.virtual_path;
  }
  const EmbeddedFile* embedded = embedded_at(path);
  files_.push_back({virtual_path(files_.size()), path,
                    embedded != nullptr ? std::string(embedded->content) : read_text_file(path)});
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
