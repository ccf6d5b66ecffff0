#pragma once

#include <kernary/export.h>

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

namespace kernary {

/// An element type. The number counts bits. The 8-bit floats are for storage: `copy` converts them,
/// and so may a kernel that names them.
enum class DType : std::uint8_t {
  boolean,
  u8,
  i8,
  i16,
  i32,
  i64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  u16,
  u32,
  u64,
  f8e4m3,
  f8e5m2
};

/// Bytes in one element.
KERNARY_API std::size_t size_of(DType dtype);
KERNARY_API std::string_view to_string(DType dtype);
KERNARY_API std::ostream& operator<<(std::ostream& stream, DType dtype);
/// Accepts "f32", "float32", "torch.float32", "np.float32" and so on.
KERNARY_API DType parse_dtype(std::string_view text);

namespace detail {

/// The dtype of a C++ element type, if it has one.
template <class Element>
consteval std::optional<DType> find_dtype_of() {
  using T = std::remove_cv_t<Element>;
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return DType::u8;
  } else if constexpr (std::is_same_v<T, std::uint16_t>) {
    return DType::u16;
  } else if constexpr (std::is_same_v<T, std::uint32_t>) {
    return DType::u32;
  } else if constexpr (std::is_same_v<T, std::uint64_t> || std::is_same_v<T, unsigned long long>) {
    return DType::u64;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return DType::i8;
  } else if constexpr (std::is_same_v<T, std::int16_t>) {
    return DType::i16;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::i32;
  } else if constexpr (std::is_same_v<T, std::int64_t> || std::is_same_v<T, long long>) {
    return DType::i64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::c64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::c128;
  } else {
    return std::nullopt;
  }
}

}  // namespace detail

template <class Element>
consteval DType dtype_of() {
  constexpr std::optional<DType> dtype = detail::find_dtype_of<Element>();
  static_assert(dtype.has_value(), "this type has no dtype: name one in a TensorMeta");
  return *dtype;
}

}  // namespace kernary
