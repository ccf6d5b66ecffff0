#include "cache/base/scanner.h"

#include <algorithm>
#include <charconv>

#include "cache/base/text.h"

namespace kernary {

void Scanner::skip_blanks() {
  while (const std::size_t length = blank_length(text_.substr(position_))) skip(length);
}

bool Scanner::accept(std::string_view token) {
  const std::string_view next = rest();
  if (!next.starts_with(token)) return false;
  if (is_word_part(token.back()) && next.size() > token.size() &&
      is_word_part(next[token.size()])) {
    return false;
  }
  skip(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) expected(fmt::format("'{}'", token));
}

std::string_view Scanner::word(std::string_view what) {
  if (!is_word_start(peek())) expected(what);
  const std::string_view next = rest();
  const std::string_view found(next.begin(), std::ranges::find_if_not(next, is_word_part));
  check(limits::name_bytes, found.size());
  skip(found.size());
  return found;
}

std::int64_t Scanner::integer() {
  const std::string_view next = rest();
  std::int64_t value = 0;
  const auto [end, failure] = std::from_chars(next.begin(), next.end(), value);
  if (failure == std::errc::result_out_of_range) error("the integer overflows 64 bits");
  if (failure != std::errc()) expected("an integer");
  skip(end - next.begin());
  return value;
}

std::string Scanner::quoted() {
  const char quote = peek();
  if (quote != '"' && quote != '\'') expected("a quoted string");
  const Scanner start = *this;
  std::string value;
  for (skip(1); position_ < text_.size();) {
    const char next = text_[position_++];
    if (next == quote) return value;
    value += next == '\\' && position_ < text_.size() ? escaped() : next;
    if (value.back() == '\0') start.error("a string cannot hold a NUL");
    start.check(limits::string_bytes, value.size());
  }
  start.error("the string has no closing quote");
}

char Scanner::escaped() {
  constexpr std::string_view letters = "\\\"'nrt";
  constexpr std::string_view meanings = "\\\"'\n\r\t";
  if (const std::size_t found = letters.find(text_[position_]); found != std::string_view::npos) {
    skip(1);
    return meanings[found];
  }
  const std::string_view digits = text_.substr(position_ + 1, 2);
  unsigned char byte = 0;
  if (text_[position_] != 'x' ||
      std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
    error(R"(unknown escape; a string can have \\ \" \' \n \r \t and \xHH)");
  }
  skip(3);
  return static_cast<char>(byte);
}

void Scanner::error(std::string_view cause) const {
  constexpr std::size_t longest_shown = 300;
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  const auto column = 1 + std::ranges::count_if(text_.substr(0, position_), starts_character);
  const std::size_t first = position_ < longest_shown ? 0 : position_ - (longest_shown / 2);
  fail("{} (column {} of `{}{}{}`)", cause, column, first != 0 ? "..." : "",
       printable(text_.substr(first, longest_shown)),
       text_.size() > first + longest_shown ? "..." : "");
}

void Scanner::expected(std::string_view what) {
  if (at_end()) error(fmt::format("expected {}, but the text ends", what));
  error(fmt::format("expected {}, not {}", what, describe_first_character(rest())));
}

}  // namespace kernary
