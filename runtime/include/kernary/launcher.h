#pragma once

#include <kernary/dtype.h>
#include <kernary/error.h>
#include <kernary/export.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

namespace kernary {

/// An op bound to fixed metadata by `Op::bind`: the quickest way to make one call many times.
/// Copies are cheap, and any number of threads may call one.
class KERNARY_API Launcher {
 public:
  /// Takes a pointer for each tensor and a value for each run-time number, in the order in which
  /// they were given to `bind`. The memory must be as that metadata describes. A pointer to a type
  /// with a dtype must have the right one.
  template <class... Values>
  void operator()(Values... values) const {
    static_assert(sizeof...(Values) <= max_values, "a launcher takes 16 values at most");
    static constexpr Signature signature = [] {
      Signature all;
      (all.append(type_of<Values>(), detail::find_dtype_of<std::remove_pointer_t<Values>>()), ...);
      return all;
    }();
    const std::array<std::int64_t, sizeof...(Values)> words = {bits_of(values)...};
    launch(words, signature);
  }

 private:
  friend class Op;
  struct Binding;
  enum Type : std::uint8_t { pointer = 2, const_pointer = 3, boolean = 4, integer = 5, real = 6 };
  static constexpr std::size_t max_values = 16;

  /// A byte for each value, so that a few wide comparisons check all of a call's types.
  struct Signature {
    using Bytes = std::array<std::uint8_t, max_values>;
    Bytes types{};
    Bytes dtypes{};
    Bytes has_dtype{};  ///< All ones for each pointer whose element type has a dtype.
    std::size_t count = 0;

    constexpr void append(Type type, std::optional<DType> dtype) {
      const bool is_typed = type <= const_pointer && dtype.has_value();
      types[count] = type;
      dtypes[count] = is_typed ? static_cast<std::uint8_t>(*dtype) : 0;
      has_dtype[count++] = is_typed ? 0xFF : 0;
    }
  };

  template <class Value>
  static consteval Type type_of() {
    if constexpr (std::is_pointer_v<Value>) {
      return std::is_const_v<std::remove_pointer_t<Value>> ? const_pointer : pointer;
    } else if constexpr (std::is_floating_point_v<Value>) {
      return real;
    } else {
      static_assert(std::is_integral_v<Value>, "a launcher takes only pointers and numbers");
      return std::is_same_v<Value, bool> ? boolean : integer;
    }
  }

  template <class Value>
  static std::int64_t bits_of(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
      return std::bit_cast<std::int64_t>(value);
    } else if constexpr (std::is_floating_point_v<Value>) {
      return std::bit_cast<std::int64_t>(static_cast<double>(value));
    } else {
      const auto bits = static_cast<std::int64_t>(value);
      if (value > 0 && bits < 0) throw Error("an integer argument overflows 64 signed bits");
      return bits;
    }
  }

  explicit Launcher(std::shared_ptr<const Binding> binding) : binding_(std::move(binding)) {}
  void launch(std::span<const std::int64_t> values, const Signature& signature) const;

  std::shared_ptr<const Binding> binding_;
};

}  // namespace kernary
