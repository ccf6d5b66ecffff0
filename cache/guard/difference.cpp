#include <kernary/difference.h>

#include <array>
#include <ostream>

#include "cache/base/text.h"

namespace kernary {

std::string_view to_string(Field field) {
  static constexpr std::array names = {"op",     "dtype",   "device",        "keys",  "rank",
                                       "sizes",  "strides", "requires_grad", "value", "constraint",
                                       "target", "source",  "compiler"};
  return names.at(static_cast<std::size_t>(field));
}

std::ostream& operator<<(std::ostream& stream, Field field) { return stream << to_string(field); }

std::string to_string(const Difference& difference) {
  const auto& [argument, field, expected, actual] = difference;
  const std::string prefix = argument.empty() ? "" : argument + ": ";
  switch (field) {
    case Field::op:
      if (expected.empty()) return fmt::format("there is no entry for {}", actual);
      break;
    case Field::constraint:
      return fmt::format("{}{}, the guard needs {}", prefix, actual, expected);
    case Field::keys:
    case Field::sizes:
    case Field::strides:
      return fmt::format("{}{} are {}, the guard needs {}", prefix, to_string(field), actual,
                         expected);
    case Field::target:
    case Field::source:
    case Field::compiler:
      return fmt::format("{} is {}, the entry was built with {}", to_string(field), actual,
                         expected);
    default:
      break;
  }
  return fmt::format("{}{} is {}, the guard needs {}", prefix, to_string(field), actual, expected);
}

}  // namespace kernary
