#include "cache/base/quantities.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "cache/base/text.h"

namespace kernary {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  ///< In lower case.

  /// A quantity too large to count is as good as no limit.
  [[nodiscard]] std::int64_t times(double factor) const {
    return std::llround(std::min(number * factor, 0x1p62));
  }
};

std::optional<Quantity> read_quantity(std::string_view text) {
  text = trim(text);
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  Quantity quantity;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), quantity.number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  for (const char c : trim({end, text.end()})) {
    quantity.unit += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return quantity;
}

}  // namespace

std::int64_t parse_size(std::string_view text, std::string_view what) {
  if (const auto size = read_quantity(text)) {
    std::string_view unit = size->unit;
    if (unit.ends_with('b')) unit.remove_suffix(1);
    if (unit.empty()) return size->times(1);
    const std::size_t place = std::string_view("kmgt").find(unit.front());
    unit.remove_prefix(1);
    if (place != std::string_view::npos && (unit.empty() || unit == "i")) {
      return size->times(std::pow(unit.empty() ? 1000 : 1024, place + 1));
    }
  }
  fail("{} must be a size such as 500M or 2GB, not '{}'", what, text);
}

std::chrono::microseconds parse_duration(std::string_view text, std::string_view what) {
  // M could be meant as months.
  if (const auto duration = trim(text).ends_with('M') ? std::nullopt : read_quantity(text)) {
    for (const auto& [unit, seconds] : {std::pair("ms", 1e-3),
                                        {"s", 1},
                                        {"m", 60},
                                        {"h", 3600},
                                        {"d", 24 * 3600},
                                        {"w", 7 * 24 * 3600}}) {
      if (duration->unit == unit) return std::chrono::microseconds(duration->times(seconds * 1e6));
    }
    if (duration->number == 0 && duration->unit.empty()) return {};
  }
  fail("{} must be a number and a unit (ms, s, m, h, d or w) such as 30d, not '{}'", what, text);
}

}  // namespace kernary
