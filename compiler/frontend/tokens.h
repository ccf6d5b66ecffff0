#pragma once

#include <string>
#include <string_view>

namespace kernary {

/// As much of C++'s lexical grammar as it takes to tell code from comments and strings.
struct Token {
  std::string_view text;  ///< A literal, a word, a comment or one character.
  bool is_blank;          ///< Comments and continuations are, but not the end of a line.
};

/// The source must not be empty, and must end its lines with `\n` alone.
Token first_token(std::string_view source);

/// Without each backslash that ends a line, and that line end.
std::string without_continuations(std::string_view text);

}  // namespace kernary
