// Between the bytes of a tensor and the values that a body sees.
#pragma once

#include "complex.h"
#include "half.h"

namespace kernary::detail {

using f16 = Half;
using bf16 = BrainFloat;
using f8e4m3 = Float8E4M3;
using f8e5m2 = Float8E5M2;

template <class T>
constexpr bool is_narrow =
    is_same<T, f16> || is_same<T, bf16> || is_same<T, f8e4m3> || is_same<T, f8e5m2>;
/// The type that a dtype is computed in.
template <class T>
using Wide = If<is_narrow<T>, f32, T>;

/// A float of 16 or 8 bits for a body that takes pointers. It converts to and from f32.
template <class Bits>
struct Narrow {
  Bits stored;

  Narrow() = default;
  Narrow(f32 value) : stored(Bits::from(value)) {}
  operator f32() const { return stored.widened(); }
  Narrow& operator+=(f32 other) { return *this = *this + other; }
  Narrow& operator-=(f32 other) { return *this = *this - other; }
  Narrow& operator*=(f32 other) { return *this = *this * other; }
  Narrow& operator/=(f32 other) { return *this = *this / other; }
};

/// The type that a pointer to a dtype points at.
template <class T>
struct PlainOf {
  using Type = If<is_narrow<T>, Narrow<T>, T>;
};
template <class T>
using Plain = typename PlainOf<T>::Type;

/// Truncates a float to i32 or i64 as x86-64 does: a NaN or a value out of range gives the lowest.
template <class Integer, class T>
Integer truncated(T value) {
  return abs(value) < -T(lowest<Integer>) ? static_cast<Integer>(value) : lowest<Integer>;
}

/// PyTorch truncates a float to a signed integer of 32 or 64 bits, which then wraps to fit.
template <class To, class T>
To float_to_integer(T value) {
  if constexpr (is_same<To, u64>) {
    constexpr T top = 0x1p63;
    return value >= top ? truncated<i64>(value - top) ^ lowest<i64> : truncated<i64>(value);
  } else {
    // An f32 beyond the range of i32 is a multiple of 256, so its u8 is 0 either way.
    constexpr bool is_wide =
        sizeof(To) == 8 || is_same<To, u32> || (is_same<To, u8> && sizeof(T) == 8);
    return static_cast<To>(truncated<If<is_wide, i64, i32>>(value));
  }
}

template <class To, class From>
To cast(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_narrow<From>) {
    return cast<To>(value.widened());
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return To(value.re, value.im);
  } else if constexpr (is_complex<From>) {
    return is_same<To, bool> ? cast<To>(value != From()) : cast<To>(value.re);
  } else if constexpr (is_narrow<To>) {
    return To::from(static_cast<f32>(value));
  } else if constexpr (is_floating<From> && is_integer<To> && !is_same<To, bool>) {
    return float_to_integer<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T load(const char* address) {
  if constexpr (is_same<T, bool>) {
    return *address != 0;
  } else if constexpr (is_narrow<T>) {
    return {load<decltype(T::bits)>(address)};
  } else if constexpr (is_complex<T>) {
    using Part = decltype(T::re);
    return {load<Part>(address), load<Part>(address + sizeof(Part))};
  } else {
    return machine::load<T>(address);
  }
}

template <class T>
void store(char* address, T value) {
  if constexpr (is_narrow<T>) {
    store(address, value.bits);
  } else if constexpr (is_complex<T>) {
    store(address, value.re);
    store(address + sizeof(value.re), value.im);
  } else {
    machine::store(address, value);
  }
}

/// Elements that are kept as `Stored` and take part as `Used`, which rounds them. The flags are
/// the tensor's Negative and Conjugate dispatch keys.
template <class Stored, class Used, bool negative = false, bool conjugate = false>
struct Element {
  static constexpr i64 bytes = sizeof(Stored);

  static Wide<Used> read(const char* address) {
    const Wide<Stored> value = apply_keys(cast<Wide<Stored>>(load<Stored>(address)));
    if constexpr (is_same<Stored, Used>) {
      return value;
    } else {
      return cast<Wide<Used>>(cast<Used>(value));
    }
  }

  template <class Result>
  static void write(char* address, Result result) {
    using Rounded = If<is_same<Stored, Used>, Wide<Used>, Used>;
    store(address, cast<Stored>(apply_keys(cast<Wide<Stored>>(cast<Rounded>(result)))));
  }

 private:
  static Wide<Stored> apply_keys(Wide<Stored> value) {
    if constexpr (negative) value = -value;
    if constexpr (conjugate) value = conj(value);
    return value;
  }
};

template <class... T>
struct Types {};

template <class From, class To>
constexpr bool loses_values = false;
template <Arithmetic From, Arithmetic To>
constexpr bool loses_values<From, To> =
    is_floating<From> == is_floating<To> ? sizeof(To) < sizeof(From) && !is_same<To, bool>
                                         : is_floating<From> || sizeof(To) <= sizeof(From);
template <>
inline constexpr bool loses_values<u16, i16> = true;
template <>
inline constexpr bool loses_values<u32, i32> = true;
template <>
inline constexpr bool loses_values<u64, i64> = true;

/// Can be called just if the body is one plain function, and would narrow one of its arguments.
template <class... Given, class Result, class... Taken>
  requires(loses_values<Given, Taken> || ...)
void narrows(Types<Given...>, Result (*)(Taken...));

/// What a body may return.
template <class T>
  requires(Arithmetic<T> || is_complex<T>)
T as_element(T result) {
  return result;
}

/// The generated wrapper of the author's function. A foreach op has one for each group of dtypes.
template <int group>
struct Body;

/// Several outputs that act as one, or the values for them.
template <class First, class Rest>
struct Together {
  First first;
  Rest rest;

  Together() = default;
  Together(First one, Rest others) : first(one), rest(others) {}
  // Else x86-64 passes two f32 as one short vector, and a loop with that is not vectorised.
  Together(const Together& other) : first(other.first), rest(other.rest) {}
  Together& operator=(const Together&) = default;
};

template <class First, class... Rest>
auto together(First first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return Together<First, decltype(together(rest...))>{first, together(rest...)};
  }
}

/// A plain number that takes part as `Used`.
template <class Used, class Given>
Wide<Used> number(Given value) {
  return cast<Wide<Used>>(cast<Used>(value));
}

}  // namespace kernary::detail

namespace kernary {
using detail::cast;
}  // namespace kernary
