#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

// The headers that come with a compiler, and not with a kernel file. A kernel file is compiled
// inside a namespace, so the driver includes those for it, before that namespace opens.

namespace kernary {

enum class Library : std::uint8_t {
  prelude,   ///< The prelude has all that a kernel can use of it, as with <cmath>.
  standard,  ///< libc++ on a CPU, and libcu++ on a GPU.
  cuda,      ///< NVIDIA's. It means nothing on a CPU.
};

/// Nothing for any other header.
std::optional<Library> library_of(std::string_view header);

using WordSet = std::set<std::string, std::less<>>;

/// Adds the identifiers in C++ text, apart from comments, strings and Kernary's pragmas. A name
/// after `std::` is also added as "std::name", and `using namespace std` as "std::*".
void add_words(std::string_view source, WordSet& words);

/// For a name such as "std::exp".
bool is_in_prelude(std::string_view standard_name);

/// Whether one of the words is a standard name that the prelude lacks. Most kernels that include
/// <algorithm> use none, and so are spared half a second of parsing.
bool needs_standard_library(const WordSet& words);

}  // namespace kernary
