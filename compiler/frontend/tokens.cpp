#include "compiler/frontend/tokens.h"

#include <algorithm>

#include "cache/base/text.h"

namespace kernary {
namespace {

std::size_t just_after(std::string_view text, std::string_view close, std::size_t from) {
  const std::size_t found = text.find(close, from);
  return found == std::string_view::npos ? text.size() : found + close.size();
}

/// Compilers allow the spaces that an editor leaves, unseen, after the backslash.
std::size_t continuation_length(std::string_view text) {
  if (!text.starts_with('\\')) return 0;
  const std::size_t end = text.find_first_not_of(" \t", 1);
  return end != std::string_view::npos && text[end] == '\n' ? end + 1 : 0;
}

/// Up to the first `stop` or line end that no backslash takes away.
std::size_t length_before(char stop, std::string_view text) {
  std::size_t length = 1;
  while (length < text.size() && text[length] != stop && text[length] != '\n') {
    const std::size_t continuation = continuation_length(text.substr(length));
    const bool is_escape = text[length] == '\\' && stop != '\n';
    length += continuation != 0 ? continuation : is_escape ? 2 : 1;
  }
  return std::min(length, text.size());
}

std::size_t ignored_length(std::string_view text) {
  if (text.starts_with('\n')) return 0;
  if (text.starts_with("/*")) return just_after(text, "*/", 2);
  if (text.starts_with("//")) return length_before('\n', text);
  return is_graphic(text.front()) ? continuation_length(text) : blank_length(text);
}

std::size_t token_length(std::string_view text) {
  if (text.starts_with("R\"")) {
    constexpr std::size_t longest_tag = 16;
    const std::string_view start = text.substr(2, longest_tag);
    return just_after(text, fmt::format("){}\"", start.substr(0, start.find('('))), 2);
  }
  if (text[0] == '"' || text[0] == '\'') {
    const std::size_t length = length_before(text[0], text);
    return text.substr(length).starts_with(text[0]) ? length + 1 : length;
  }
  std::size_t length = 1;
  while (is_word_part(text[0]) && length < text.size() &&
         (is_word_part(text[length]) || (is_digit(text[0]) && text[length] == '\''))) {
    ++length;
  }
  return length;
}

}  // namespace

Token first_token(std::string_view source) {
  const std::size_t ignored = ignored_length(source);
  return {source.substr(0, ignored != 0 ? ignored : token_length(source)), ignored != 0};
}

std::string without_continuations(std::string_view text) {
  std::string joined;
  while (!text.empty()) {
    const std::size_t continuation = continuation_length(text);
    if (continuation == 0) joined += text.front();
    text.remove_prefix(std::max<std::size_t>(continuation, 1));
  }
  return joined;
}

}  // namespace kernary
