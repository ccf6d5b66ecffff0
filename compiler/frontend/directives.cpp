#include "compiler/frontend/directives.h"

#include <algorithm>
#include <optional>

#include "cache/base/text.h"
#include "compiler/frontend/tokens.h"

namespace kernary {

std::vector<Directive> find_directives(std::string_view source) {
  std::vector<Directive> directives;
  std::optional<Directive> open;
  bool line_is_blank = true;
  std::size_t line = 1;
  for (std::size_t at = 0; at <= source.size();) {
    const std::string_view rest = at < source.size() ? source.substr(at) : "\n";
    const auto [token, is_blank] = first_token(rest);
    if (token == "\n") {
      if (open) {
        directives.push_back({std::string(trim(open->text)), open->line, open->begin, at});
        open.reset();
      }
      line_is_blank = true;
    } else if (is_blank) {
      if (open && !open->text.ends_with(' ')) open->text += ' ';
    } else if (std::exchange(line_is_blank, false) && token == "#") {
      open = Directive{"", line, at, at};
    } else if (open) {
      open->text += without_continuations(token);
    }
    line += std::ranges::count(token, '\n');
    at += token.size();
  }
  return directives;
}

}  // namespace kernary
