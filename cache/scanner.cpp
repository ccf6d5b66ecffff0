#include "cache/scanner.h"

#include <algorithm>
#include <charconv>

#include "cache/text.h"

namespace kernary {

std::string_view Scanner::rest() {
  position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
  return text_.substr(position_);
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
  std::string value;
  for (std::size_t i = position_ + 1; i < text_.size(); ++i) {
    if (text_[i] == quote) {
      position_ = i + 1;
      return value;
    }
    const bool escaped = text_[i] == '\\' && i + 1 < text_.size();
    if (escaped) ++i;
    value += escaped && text_[i] == 'n' ? '\n' : text_[i];
  }
  error("the string has no closing quote");
}

void Scanner::error(std::string_view cause) const {
  constexpr std::size_t longest_shown = 300;
  fail("{} (column {} of `{}{}`)", cause, position_ + 1, text_.substr(0, longest_shown),
       text_.size() > longest_shown ? "..." : "");
}

void Scanner::expected(std::string_view what) {
  const char next = peek();
  if (at_end()) error(fmt::format("expected {}, but the text ends", what));
  if (next < ' ' || next > '~') {
    error(fmt::format("expected {}, not the byte {:#04x}", what, static_cast<unsigned char>(next)));
  }
  error(fmt::format("expected {}, not '{}'", what, next));
}

}  // namespace kernary
