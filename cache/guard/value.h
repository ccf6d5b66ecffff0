#pragma once

#include <kernary/tensor_meta.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cache/guard/product.h"
#include "cache/types/dtypes.h"

namespace kernary {

/// What a guard asks of one tensor. A field that is unset accepts anything harmless.
struct TensorPattern {
  DType dtype = DType::f32;
  DeviceType device_type = DeviceType::cpu;
  std::optional<std::int16_t> device_index = 0;
  std::optional<DispatchKeySet> keys = DispatchKeySet::default_for(DeviceType::cpu);
  std::optional<bool> requires_grad = false;
  std::vector<Product> sizes;
  std::vector<Product> strides;
  /// The .npy file that the text names in place of a dtype, sizes and strides, if any.
  std::string file;

  friend bool operator==(const TensorPattern&, const TensorPattern&) = default;
};

TensorPattern pattern_of(const TensorMeta& meta);
/// The pattern must be concrete.
TensorMeta meta_of(const TensorPattern& pattern);

/// A plain bool, integer or float, or any value of one of those kinds. Compares by bits.
struct Number {
  Kind kind = Kind::integer;
  std::optional<std::int64_t> bits;

  static Number of(bool value) { return {Kind::boolean, value}; }
  static Number of(std::int64_t value) { return {Kind::integer, value}; }
  static Number of(double value) { return {Kind::floating, std::bit_cast<std::int64_t>(value)}; }
  static Number any(Kind kind) { return {kind, std::nullopt}; }

  /// bool, i64 or f64.
  [[nodiscard]] DType dtype() const;

  friend bool operator==(const Number&, const Number&) = default;
};

struct None {
  friend bool operator==(None, None) = default;
};

/// A bare word, until a parameter's type says what it means.
struct Word {
  std::string text;
  friend bool operator==(const Word&, const Word&) = default;
};

/// An integer that depends on a guard's symbols. Only a call inside a graph has one.
struct SymbolicSize {
  Product size;
  friend bool operator==(const SymbolicSize&, const SymbolicSize&) = default;
};

struct Value;
using List = std::vector<Value>;

/// An argument in a call or a guard.
struct Value : std::variant<None, Number, TensorPattern, List, std::string, DType, Device, Word,
                            SymbolicSize> {
  using variant::variant;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(this);
  }
  template <class T>
  [[nodiscard]] T* as() {
    return std::get_if<T>(this);
  }
  template <class T>
  [[nodiscard]] bool is() const {
    return as<T>() != nullptr;
  }
};

/// The value of a compile-time integer, which may be symbolic.
Product integer_of(const Value& value);

}  // namespace kernary
