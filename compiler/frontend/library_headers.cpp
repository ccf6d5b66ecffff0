#include "compiler/frontend/library_headers.h"

#include <algorithm>
#include <array>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "compiler/frontend/embedded.h"
#include "compiler/frontend/tokens.h"

namespace kernary {
namespace {

constexpr auto prelude_headers = std::to_array<std::string_view>({"assert.h",
                                                                  "cassert",
                                                                  "cfloat",
                                                                  "climits",
                                                                  "cmath",
                                                                  "complex",
                                                                  "cstddef",
                                                                  "cstdint",
                                                                  "cstdio",
                                                                  "cstdlib",
                                                                  "cstring",
                                                                  "cuda.h",
                                                                  "cuda_runtime.h",
                                                                  "cuda_runtime_api.h",
                                                                  "device_launch_parameters.h",
                                                                  "float.h",
                                                                  "limits",
                                                                  "limits.h",
                                                                  "math.h",
                                                                  "stdbool.h",
                                                                  "stddef.h",
                                                                  "stdint.h",
                                                                  "stdio.h",
                                                                  "stdlib.h",
                                                                  "string.h",
                                                                  "vector_types.h"});
constexpr auto standard_library_headers = std::to_array<std::string_view>(
    {"algorithm", "array", "bit", "concepts", "functional", "initializer_list", "numbers",
     "numeric", "optional", "span", "tuple", "type_traits", "utility"});
constexpr auto cuda_header_prefixes = std::to_array<std::string_view>(
    {"cooperative_groups", "cub/", "cuComplex.h", "cuda/", "cuda_awbarrier", "cuda_bf16.h",
     "cuda_fp16.h", "cuda_fp4.h", "cuda_fp6.h", "cuda_fp8.h", "cuda_pipeline", "curand_kernel.h",
     "math_constants.h", "mma.h", "nv/", "thrust/"});

/// Those that the prelude declares through the macros of spellings.h.
WordSet standard_names_in_prelude() {
  WordSet names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with("prelude/") || file.path.ends_with("/spellings.h")) continue;
    for (const std::string_view macro : {"_SPELL(", "_STD("}) {
      std::string_view text = file.content;
      for (std::size_t at = text.find(macro); at != std::string_view::npos; at = text.find(macro)) {
        text.remove_prefix(at + macro.size());
        const std::string name = fmt::format("std::{}", text.substr(0, text.find(')')));
        names.insert({name, macro == "_SPELL(" ? name + "f" : name});
      }
    }
  }
  return names;
}

}  // namespace

std::optional<Library> library_of(std::string_view header) {
  if (std::ranges::count(prelude_headers, header) != 0) return Library::prelude;
  if (std::ranges::count(standard_library_headers, header) != 0) return Library::standard;
  const bool is_cudas = std::ranges::any_of(
      cuda_header_prefixes, [&](std::string_view prefix) { return header.starts_with(prefix); });
  if (is_cudas && header.find("..") == std::string_view::npos &&
      header.find('>') == std::string_view::npos) {
    return Library::cuda;
  }
  return std::nullopt;
}

void add_words(std::string_view source, WordSet& words) {
  std::array<std::string_view, 3> before;  // The nearest first.
  bool is_in_pragma = false;
  while (!source.empty()) {
    const auto [text, is_blank] = first_token(source);
    source.remove_prefix(text.size());
    is_in_pragma = text != "\n" && (is_in_pragma || (text == "kernary" && before[0] == "pragma"));
    if (is_blank || is_in_pragma || text == "\n") continue;
    if (is_word_start(text.front())) {
      words.emplace(text);
      if (before == std::array<std::string_view, 3>{":", ":", "std"})
        words.insert(fmt::format("std::{}", text));
      if (text == "std" && before[0] == "namespace") words.emplace("std::*");
    }
    before = {text, before[0], before[1]};
  }
}

bool is_in_prelude(std::string_view standard_name) {
  static const Immortal known(standard_names_in_prelude());
  return known.value.contains(standard_name);
}

bool needs_standard_library(const WordSet& words) {
  return std::ranges::any_of(words, [](const std::string& word) {
    return word.starts_with("std::") && !is_in_prelude(word);
  });
}

}  // namespace kernary
