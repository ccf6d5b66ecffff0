#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What the bytes of UTF-8 text stand for. Nothing here depends on the locale.

namespace kernary {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_word_start(char c) { return (c >= 'a' && c <= 'z') || is_capital(c) || c == '_'; }
inline bool is_word_part(char c) { return is_word_start(c) || is_digit(c); }
/// Printable ASCII, but not the space.
inline bool is_graphic(char c) { return c > ' ' && c <= '~'; }
inline char to_lower(char c) { return is_capital(c) ? static_cast<char>(c - 'A' + 'a') : c; }

/// The length of the blank that starts the text, or 0. Those that word processors and web pages
/// leave behind count too, and so does a byte order mark.
std::size_t blank_length(std::string_view text);

/// The text without the blanks at its ends.
std::string_view trim(std::string_view text);

/// Names the first character for a message, and says what to type if it only looks right.
std::string describe_first_character(std::string_view text);

bool is_utf8(std::string_view text);

/// With a backslash escape for each control character and each byte that is not UTF-8.
std::string printable(std::string_view text);

}  // namespace kernary
