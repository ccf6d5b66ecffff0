#include "compiler/directives.h"

#include <algorithm>
#include <optional>

#include "cache/text.h"

namespace kernary {
namespace {

std::size_t just_after(std::string_view text, std::string_view close, std::size_t from) {
  const std::size_t found = text.find(close, from);
  return found == std::string_view::npos ? text.size() : found + close.size();
}

/// The length of the comment or the line continuation at the start of the text, or 0.
std::size_t blank_length(std::string_view text) {
  if (text.starts_with("\\\n")) return 2;
  if (text.starts_with("\\\r\n")) return 3;
  if (text.starts_with("/*")) return just_after(text, "*/", 2);
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  return 0;
}

/// The length of the literal, word or single character at the start of the text.
std::size_t token_length(std::string_view text) {
  if (text.starts_with("R\"")) {
    const std::string_view tag = text.substr(2, text.find('(') - 2);
    return just_after(text, fmt::format("){}\"", tag), 2);
  }
  std::size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0] && text[length] != '\n') {
      length += text[length] == '\\' ? 2 : 1;
    }
    return length < text.size() && text[length] == '\n' ? length
                                                        : std::min(length + 1, text.size());
  }
  while (is_word_part(text[0]) && length < text.size() &&
         (is_word_part(text[length]) || (is_digit(text[0]) && text[length] == '\''))) {
    ++length;
  }
  return length;
}

}  // namespace

std::vector<Directive> find_directives(std::string_view source) {
  std::vector<Directive> directives;
  std::optional<Directive> open;
  bool line_is_blank = true;
  std::size_t line = 1;
  for (std::size_t at = 0; at <= source.size();) {
    const std::string_view rest = at < source.size() ? source.substr(at) : "\n";
    const std::size_t blank = blank_length(rest);
    const std::string_view token = rest.substr(0, blank != 0 ? blank : token_length(rest));
    if (token == "\n") {
      if (open) {
        directives.push_back({std::string(trim(open->text)), open->line, open->begin, at});
        open.reset();
      }
      line_is_blank = true;
    } else if (blank != 0 || trim(token).empty()) {
      if (open && !open->text.ends_with(' ')) open->text += ' ';
    } else if (std::exchange(line_is_blank, false) && token == "#") {
      open = Directive{"", line, at, at};
    } else if (open) {
      open->text += token;
    }
    line += std::ranges::count(token, '\n');
    at += token.size();
  }
  return directives;
}

}  // namespace kernary
