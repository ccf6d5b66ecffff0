#include "cache/guard/notation.h"

#include "cache/guard/schema.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {
namespace {

Guard bound_to_any_types(Guard given) {
  using enum ParameterType;
  Schema schema;
  for (const auto& [name, type] : {std::pair("self", tensor),
                                   {"other", tensor},
                                   {"tensors", tensor_list},
                                   {"dim", integer_list},
                                   {"mode", string},
                                   {"dtype", dtype},
                                   {"device", device},
                                   {"flag", boolean},
                                   {"n", integer},
                                   {"alpha", scalar}}) {
    schema.push_back({.name = name,
                      .type = type,
                      .optional = true,
                      .default_value = None{},
                      .optional_items = true});
  }
  return bind(std::move(given), {&schema, 1}).guard;
}

}  // namespace

bool notation(std::string_view input) {
  const auto given = unless_refused([&] { return parse_guard(input); });
  if (!given) return false;
  const std::string printed = to_string(*given);
  promise(unless_refused([&] { return parse_guard(printed); }) == given, "a round trip", printed);

  const auto bound = unless_refused([&] { return bound_to_any_types(*given); });
  if (!bound) return true;
  const std::string canonical = to_string(*bound);
  const std::vector<Line> lines = lines_of(canonical);
  promise(is_utf8(canonical) && lines.size() == 1 && lines[0].text == canonical,
          "canonical text is a line of UTF-8", canonical);
  promise(unless_refused([&] { return bound_to_any_types(parse_guard(canonical)); }) == bound,
          "a bound round trip", canonical);
  return true;
}

}  // namespace kernary::fuzz
