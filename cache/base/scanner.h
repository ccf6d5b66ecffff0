#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cache/base/characters.h"
#include "cache/base/limits.h"

namespace kernary {

/// A cursor over one line of text. Every method skips blanks first.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// All that is left.
  std::string_view rest() {
    if (position_ >= text_.size() || !is_graphic(text_[position_])) skip_blanks();
    return text_.substr(position_);
  }
  bool at_end() { return rest().empty(); }
  /// The next character, or 0 at the end.
  char peek() { return at_end() ? '\0' : text_[position_]; }
  void skip(std::size_t count) { position_ += count; }

  /// Consumes the token if it is next. A word must be there whole.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  /// `what` says in an error what the word was to be.
  std::string_view word(std::string_view what);
  std::int64_t integer();
  /// In single or double quotes, with the escapes \\ \" \' \n \r \t and \xHH.
  std::string quoted();

  /// Reads comma-separated items up to and including `close`.
  template <class ReadItem>
  void items_until(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (accept(close)) return;
      if (!accept(",")) expected("',' or '" + std::string(close) + "'");
    }
  }

  /// Throws, naming the cause and the column.
  [[noreturn]] void error(std::string_view cause) const;
  [[noreturn]] void expected(std::string_view what);
  /// Throws like `error` if the count is past the limit.
  void check(const Limit& limit, std::size_t count) const {
    if (count > limit.most) error(limit.complaint());
  }

 private:
  void skip_blanks();
  char escaped();

  std::string_view text_;
  std::size_t position_ = 0;
};

}  // namespace kernary
