#pragma once

#include <kernary/error.h>
#include <kernary/export.h>

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace kernary {

/// An op bound to fixed metadata by `Op::bind`: the quickest way to make one call many times.
/// Copies are cheap, and any number of threads may call one.
class KERNARY_API Launcher {
 public:
  /// Takes a pointer for each tensor and a value for each run-time number, in the order in which
  /// they were given to `bind`. The memory must be as that metadata describes.
  template <class... Values>
  void operator()(Values... values) const {
    const std::array<Operand, sizeof...(Values)> operands = {operand(values)...};
    launch(operands);
  }

 private:
  friend class Op;
  struct Binding;
  enum class Type : std::uint8_t { pointer, const_pointer, boolean, integer, real };
  struct Operand {
    std::int64_t bits;
    Type type;
  };

  template <class Value>
  static Operand operand(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
      constexpr bool is_const = std::is_const_v<std::remove_pointer_t<Value>>;
      return {std::bit_cast<std::int64_t>(value), is_const ? Type::const_pointer : Type::pointer};
    } else if constexpr (std::is_floating_point_v<Value>) {
      return {std::bit_cast<std::int64_t>(static_cast<double>(value)), Type::real};
    } else {
      static_assert(std::is_integral_v<Value>, "a launcher takes only pointers and numbers");
      const auto bits = static_cast<std::int64_t>(value);
      if (value > 0 && bits < 0) throw Error("an integer argument overflows 64 signed bits");
      return {bits, std::is_same_v<Value, bool> ? Type::boolean : Type::integer};
    }
  }

  explicit Launcher(std::shared_ptr<const Binding> binding) : binding_(std::move(binding)) {}
  void launch(std::span<const Operand> operands) const;

  std::shared_ptr<const Binding> binding_;
};

}  // namespace kernary
