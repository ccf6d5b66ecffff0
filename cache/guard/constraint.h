#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

namespace kernary {

/// All that a guard's `where` clause asks of one symbol.
struct Constraint {
  static constexpr std::int64_t no_min = std::numeric_limits<std::int64_t>::min();
  static constexpr std::int64_t no_max = std::numeric_limits<std::int64_t>::max();

  std::string symbol;
  std::int64_t min = no_min;
  std::int64_t max = no_max;
  std::int64_t modulus = 1;
  std::int64_t remainder = 0;

  /// Adds `symbol % divisor == rest` to what is asked already. Throws if the two conflict.
  void require_remainder(std::int64_t divisor, std::int64_t rest);

  [[nodiscard]] bool accepts(std::int64_t value) const;
  /// The part that a refused value breaks, such as "B<=64".
  [[nodiscard]] std::string broken_by(std::int64_t value) const;
  /// The least accepted value that is `floor` or more.
  [[nodiscard]] std::optional<std::int64_t> least_from(std::int64_t floor) const;

  friend bool operator==(const Constraint&, const Constraint&) = default;
};

/// "1<=B<=64, B%8==0".
std::string to_string(const Constraint& constraint);

}  // namespace kernary
