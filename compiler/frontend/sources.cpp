#include "compiler/frontend/sources.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <optional>
#include <ranges>

#include "cache/base/files.h"
#include "cache/base/hash.h"
#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "compiler/frontend/directives.h"
#include "compiler/frontend/embedded.h"
#include "compiler/frontend/graph_body.h"
#include "compiler/frontend/overloads.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// Including one of these leaves no trace in a digest, because stored entries have such digests.
constexpr auto unhashed_headers = std::to_array<std::string_view>(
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
    if (embedded_at(path.lexically_normal()) != nullptr) return path.lexically_normal();
    if (fs::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

/// Puts 0 or 1 for each `__has_include(...)`, which the compiler could not answer.
std::string with_headers_tested(std::string_view text, const fs::path& includer,
                                const std::vector<fs::path>& folders) {
  constexpr std::string_view test = "__has_include";
  std::string answered;
  for (std::size_t at = text.find(test); at != std::string_view::npos; at = text.find(test)) {
    answered += text.substr(0, at);
    text.remove_prefix(at + test.size());
    Scanner in(text);
    if (!in.accept("(")) {
      answered += test;
      continue;
    }
    const auto header = read_header_name(in);
    if (!header || !in.accept(")"))
      fail("{}: __has_include must name its file directly", includer.string());
    answered += locate(*header, includer, folders) || library_of(header->name) ? "1 " : "0 ";
    text = in.rest();
  }
  return answered += text;
}

/// The same for all the paths of one file.
std::string identity_of(const fs::path& path) {
  struct stat status{};
  if (embedded_at(path) != nullptr || ::stat(path.c_str(), &status) != 0) return path;
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

/// A graph's body is not C++, but it must stay in the text that is hashed.
void hide_graphs(Sources::File& file) {
  const std::vector<Directive> directives = find_directives(file.content);
  for (const Directive& directive : std::views::reverse(directives)) {
    if (!declares_graph(directive.text)) continue;
    const GraphBody body = parse_graph_body(file.real_path, file.content, directive.end);
    file.content.replace(body.close, 1, "#endif").replace(body.open, 1, "#if 0");
  }
}

/// Reads what a kernel file includes, the nearest headers first.
class IncludeReader {
 public:
  IncludeReader(std::vector<fs::path> folders, std::set<std::string>& library_headers)
      : folders_(std::move(folders)), library_headers_(library_headers) {}

  std::vector<Sources::File> read(const fs::path& path, std::string content) && {
    numbers_.emplace(identity_of(path), 0);
    bytes_ = content.size();
    waiting_.push_back({{virtual_path(0), path, std::move(content)}, 0});
    std::vector<Sources::File> files;
    for (; !waiting_.empty(); waiting_.pop_front()) {
      auto& [file, depth] = waiting_.front();
      hide_graphs(file);
      file.content = with_virtual_includes(file, depth);
      files.push_back(std::move(file));
    }
    return files;
  }

 private:
  // A header that is not found stays as it is: an error if the compiler gets to it, and else
  // harmless.
  std::string with_virtual_includes(const Sources::File& file, std::size_t depth) {
    const std::string_view source = file.content;
    std::string rewritten;
    std::size_t copied = 0;
    for (const Directive& directive : find_directives(source)) {
      Scanner in(directive.text);
      std::string replacement;
      if (const auto include = in.accept("include") ? read_header_name(in) : std::nullopt) {
        const auto header = locate(*include, file.real_path, folders_);
        if (!header && !library_of(include->name)) continue;
        if (!header) library_headers_.emplace(include->name);
        if (!header && std::ranges::count(unhashed_headers, include->name) == 0)
          replacement = fmt::format("/* {} */", Hasher().add(include->name).checksum());
        try {
          if (header) replacement = fmt::format("#include \"{}\"", add(*header, depth + 1));
        } catch (const Error& error) {
          fail("{}:{}: {}", file.real_path.string(), directive.line, error.what());
        }
      } else {
        replacement = "#" + with_headers_tested(directive.text, file.real_path, folders_);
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

  /// Returns the header's virtual path.
  std::string add(const fs::path& path, std::size_t depth) {
    const auto [known, is_new] = numbers_.try_emplace(identity_of(path), numbers_.size());
    const std::size_t number = known->second;
    if (is_new) {
      limits::headers.check(number);
      limits::include_depth.check(depth);
      const EmbeddedFile* embedded = embedded_at(path);
      std::string content =
          embedded != nullptr ? std::string(embedded->content) : read_source(path);
      limits::source_bytes.check(bytes_ += content.size());
      waiting_.push_back({{virtual_path(number), path, std::move(content)}, depth});
    }
    return virtual_path(number);
  }

  std::vector<fs::path> folders_;
  std::set<std::string>& library_headers_;
  std::map<std::string, std::size_t> numbers_;                 ///< By each file's identity.
  std::deque<std::pair<Sources::File, std::size_t>> waiting_;  ///< Each with its depth.
  std::size_t bytes_ = 0;
};

/// A file's text once its headers' numbers start at `first`. Appends an #undef of each of its
/// macros to `macros`, so that they do not reach the next kernel file.
std::string moved_up(std::string content, std::size_t first, std::string& macros) {
  const std::vector<Directive> directives = find_directives(content);
  for (const Directive& directive : std::views::reverse(directives)) {
    Scanner in(directive.text);
    if (in.accept("define") && is_word_start(in.peek())) {
      macros += fmt::format("#undef {}\n", in.word("a macro"));
    } else if (in.accept("include") && in.accept("\"/source/") && is_digit(in.peek())) {
      content.replace(directive.begin, directive.end - directive.begin,
                      fmt::format("#include \"{}\"", virtual_path(first + in.integer())));
    }
  }
  // Clang takes files with one text for one file, and so would obey another part's #pragma once.
  return content + fmt::format("\n// {}\n", first);
}

}  // namespace

std::string read_source(const fs::path& path) {
  if (std::error_code ignored; fs::is_other(path, ignored)) {
    fail("cannot read {}: it is not a regular file", path.string());
  }
  return read_text_file(path, limits::source_bytes);
}

Sources::Sources(const fs::path& path, std::string content,
                 const std::vector<std::string>& include_folders) {
  std::vector<fs::path> folders;
  folders.reserve(include_folders.size());
  for (const std::string& folder : include_folders) folders.push_back(path.parent_path() / folder);
  files_ = IncludeReader(std::move(folders), library_headers_).read(path, std::move(content));
  set_digest();
  std::vector<std::string_view> texts;
  texts.reserve(files_.size());
  for (const File& file : files_) texts.push_back(file.content);
  // A built-in is read on every start, and overloads nothing.
  if (embedded_at(path) == nullptr) plain_functions_["kernary::kernel"] = plain_functions_in(texts);
  if (!includes(Library::standard)) return;
  WordSet words;
  for (const File& file : files_) add_words(file.content, words);
  if (needs_standard_library(words)) return;
  std::erase_if(library_headers_,
                [](const std::string& name) { return library_of(name) == Library::standard; });
  library_headers_.emplace("cstddef");  // It keeps the macros that any standard header brings.
}

Sources::Sources(std::vector<File> files, std::shared_ptr<TritonCompiler> triton)
    : files_(std::move(files)), triton_(std::move(triton)) {
  set_digest();
}

bool Sources::includes(Library library) const {
  return std::ranges::count(library_headers_, library, library_of) != 0;
}

Sources::Sources(std::string generated, std::span<const Sources* const> parts) {
  std::string includes;
  files_.emplace_back();
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::size_t first = files_.size();
    library_headers_.insert(parts[part]->library_headers_.begin(),
                            parts[part]->library_headers_.end());
    for (const auto& [scope, names] : parts[part]->plain_functions_)
      plain_functions_[fmt::format("{}::part{}", scope, part)] = names;
    std::string macros;
    for (const File& file : parts[part]->files_) {
      files_.push_back(
          {virtual_path(files_.size()), file.real_path, moved_up(file.content, first, macros)});
    }
    includes += fmt::format("namespace part{} {{\n#include \"{}\"\n}}\n{}", part,
                            virtual_path(first), macros);
  }
  files_.front() = {virtual_path(0), "fused ops", includes + std::move(generated)};
  set_digest();
}

void Sources::set_digest() {
  Hasher hasher;
  for (const File& file : files_) hasher.add(file.content);
  digest_ = hasher.digest();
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
