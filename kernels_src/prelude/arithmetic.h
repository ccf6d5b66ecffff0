// Signs, rounding, comparison and roots.
#pragma once

#include "floats.h"
#include "spellings.h"

namespace kernary {

template <detail::Arithmetic T>
constexpr T abs(T x) {
  if constexpr (is_floating<T>) {
    return detail::machine::abs(x);
  } else {
    return x < 0 ? static_cast<T>(-x) : x;
  }
}

template <detail::Arithmetic T>
constexpr auto fabs(T x) {
  return abs(detail::Real<T>(x));
}

template <detail::Arithmetic T>
constexpr bool isnan(T x) {
  return x != x;
}

template <detail::Arithmetic T>
constexpr bool isinf(T x) {
  return fabs(x) == detail::infinity<detail::Real<T>>;
}

template <detail::Arithmetic T>
constexpr bool isfinite(T x) {
  return fabs(x) < detail::infinity<detail::Real<T>>;
}

template <detail::Arithmetic T>
constexpr bool signbit(T x) {
  using R = detail::Real<T>;
  return detail::bit_cast<detail::Bits<R>>(R(x)) >> (8 * sizeof(R) - 1) != 0;
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto copysign(A magnitude, B sign) {
  using R = detail::Real<A, B>;
  return detail::machine::copysign(R(magnitude), R(sign));
}

template <detail::Arithmetic T>
constexpr auto floor(T x) {
  return detail::machine::floor(detail::Real<T>(x));
}

template <detail::Arithmetic T>
constexpr auto ceil(T x) {
  return detail::machine::ceil(detail::Real<T>(x));
}

template <detail::Arithmetic T>
constexpr auto trunc(T x) {
  return detail::machine::trunc(detail::Real<T>(x));
}

/// Halves go to the even neighbour.
template <detail::Arithmetic T>
constexpr auto rint(T x) {
  return detail::machine::rint(detail::Real<T>(x));
}

/// Halves go away from zero.
template <detail::Arithmetic T>
constexpr auto round(T x) {
  using R = detail::Real<T>;
  const R whole = trunc(x);
  return abs(x - whole) >= R(0.5) ? whole + copysign(R(1), whole) : whole;
}

namespace detail {

/// What `min` and `max` take a value as: an f32, if it is a 16-bit float beside another type.
template <class T, class Other>
using Comparable = If<__is_class(T) && sizeof(T) <= 2 && !is_same<T, Other>, f32, T>;

}  // namespace detail

template <class A, class B>
constexpr auto min(A first, B second) {
  const detail::Comparable<A, B> a = first;
  const detail::Comparable<B, A> b = second;
  return b < a ? b : a;
}
template <class T, class Less>
constexpr T min(T a, T b, Less less) {
  return less(b, a) ? b : a;
}
template <class T, int count>
constexpr T min(const T (&values)[count]) {
  T result = values[0];
  for (int i = 1; i < count; ++i) result = min(result, values[i]);
  return result;
}

template <class A, class B>
constexpr auto max(A first, B second) {
  const detail::Comparable<A, B> a = first;
  const detail::Comparable<B, A> b = second;
  return a < b ? b : a;
}
template <class T, class Less>
constexpr T max(T a, T b, Less less) {
  return less(a, b) ? b : a;
}
template <class T, int count>
constexpr T max(const T (&values)[count]) {
  T result = values[0];
  for (int i = 1; i < count; ++i) result = max(result, values[i]);
  return result;
}

template <class T, class Low, class High>
constexpr auto clamp(T x, Low low, High high) {
  return min(max(x, low), high);
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr detail::Real<A, B> fmin(A a, B b) {
  return b < a || isnan(a) ? b : a;
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr detail::Real<A, B> fmax(A a, B b) {
  return a < b || isnan(a) ? b : a;
}

template <detail::Arithmetic T>
constexpr auto sqrt(T x) {
  return detail::machine::sqrt(detail::Real<T>(x));
}

template <detail::Arithmetic T>
constexpr auto rsqrt(T x) {
  return 1 / sqrt(x);
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto hypot(A a, B b) {
  using R = detail::Real<A, B>;
  const f64 x = fabs(a);
  const f64 y = fabs(b);
  // Scaling by a power of two keeps the squares in range, and is exact.
  const f64 larger = is_same<R, f32> ? 1 : max(x, y);
  const f64 scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
  const f64 length = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale;
  return isinf(x) || isinf(y) ? detail::infinity<R> : static_cast<R>(length);
}
template <detail::Arithmetic A, detail::Arithmetic B, detail::Arithmetic C>
constexpr auto hypot(A a, B b, C c) {
  return static_cast<detail::Real<A, B, C>>(hypot(hypot(f64(a), b), c));
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(ceil) KERNARY_SPELL(copysign) KERNARY_SPELL(fabs) KERNARY_SPELL(floor)
KERNARY_SPELL(fmax) KERNARY_SPELL(fmin) KERNARY_SPELL(hypot) KERNARY_SPELL(rint)
KERNARY_SPELL(round) KERNARY_SPELL(rsqrt) KERNARY_SPELL(sqrt) KERNARY_SPELL(trunc) KERNARY_STD(abs)
KERNARY_STD(clamp) KERNARY_STD(isfinite) KERNARY_STD(isinf) KERNARY_STD(isnan) KERNARY_STD(max)
KERNARY_STD(min) KERNARY_STD(signbit)
    // clang-format on
