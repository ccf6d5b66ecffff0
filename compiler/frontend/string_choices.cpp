#include "compiler/frontend/string_choices.h"

#include <algorithm>
#include <array>
#include <set>

#include "cache/base/text.h"
#include "compiler/frontend/tokens.h"

namespace kernary {
namespace {

/// The choices are pooled, because overloads share bodies, and bodies share functions.
struct DeclaredChoices {
  std::set<std::string_view> names;
  std::set<std::string_view> values;

  explicit DeclaredChoices(std::span<const Declaration> declarations) {
    std::set<std::string_view> unlimited;
    for (const Declaration& declaration : declarations) {
      for (const Parameter& parameter : declaration.schema) {
        if (parameter.type != ParameterType::string) continue;
        (parameter.choices.empty() ? unlimited : names).insert(parameter.name);
        values.insert(parameter.choices.begin(), parameter.choices.end());
      }
    }
    for (const std::string_view name : unlimited) names.erase(name);
  }

  [[nodiscard]] bool rule_out(std::string_view name, std::string_view literal) const {
    const bool is_plain_string = literal.size() >= 2 && literal.starts_with('"') &&
                                 literal.find('\\') == std::string_view::npos;
    return is_plain_string && names.contains(name) &&
           !values.contains(literal.substr(1, literal.size() - 2));
  }
};

}  // namespace

void check_compared_choices(const std::filesystem::path& path, std::string_view source,
                            std::span<const Declaration> declarations) {
  const DeclaredChoices declared(declarations);
  if (declared.names.empty()) return;
  std::array<std::string_view, 4> last;  // A comparison's two characters, and what is around them.
  for (std::size_t at = 0; at < source.size();) {
    const auto [token, is_blank] = first_token(source.substr(at));
    at += token.size();
    if (is_blank || token == "\n" || token == "*") continue;
    last = {last[1], last[2], last[3], token};
    if ((last[1] != "=" && last[1] != "!") || last[2] != "=") continue;
    for (const auto& [name, literal] : {std::pair(last[0], last[3]), {last[3], last[0]}}) {
      if (!declared.rule_out(name, literal)) continue;
      fail("{}:{}: {} is compared with {}, which is not one of its choices{}", path.string(),
           1 + std::ranges::count(source.substr(0, at), '\n'), name, literal,
           suggestion(literal.substr(1, literal.size() - 2),
                      {declared.values.begin(), declared.values.end()}));
    }
  }
}

}  // namespace kernary
