// Signs, rounding, comparison and roots.
#pragma once

#include "floats.h"

namespace kernary {

template <detail::Arithmetic T>
T abs(T x) {
  if constexpr (is_floating<T>) {
    return detail::machine::abs(x);
  } else {
    return x < 0 ? static_cast<T>(-x) : x;
  }
}

template <detail::Arithmetic T>
auto fabs(T x) {
  return abs(detail::Real<T>(x));
}

template <detail::Arithmetic T>
bool isnan(T x) {
  return x != x;
}

template <detail::Arithmetic T>
bool isinf(T x) {
  return fabs(x) == detail::infinity<detail::Real<T>>;
}

template <detail::Arithmetic T>
bool isfinite(T x) {
  return fabs(x) < detail::infinity<detail::Real<T>>;
}

template <detail::Arithmetic T>
bool signbit(T x) {
  using R = detail::Real<T>;
  return detail::bit_cast<detail::Bits<R>>(R(x)) >> (8 * sizeof(R) - 1) != 0;
}

template <detail::Arithmetic A, detail::Arithmetic B>
auto copysign(A magnitude, B sign) {
  using R = detail::Real<A, B>;
  return detail::machine::copysign(R(magnitude), R(sign));
}

template <detail::Arithmetic T>
auto floor(T x) {
  return detail::machine::floor(detail::Real<T>(x));
}

template <detail::Arithmetic T>
auto ceil(T x) {
  return detail::machine::ceil(detail::Real<T>(x));
}

template <detail::Arithmetic T>
auto trunc(T x) {
  return detail::machine::trunc(detail::Real<T>(x));
}

/// Halves go to the even neighbour.
template <detail::Arithmetic T>
auto rint(T x) {
  return detail::machine::rint(detail::Real<T>(x));
}

/// Halves go away from zero.
template <detail::Arithmetic T>
auto round(T x) {
  using R = detail::Real<T>;
  const R whole = trunc(x);
  return abs(x - whole) >= R(0.5) ? whole + copysign(R(1), whole) : whole;
}

template <class A, class B>
constexpr auto min(A a, B b) {
  return b < a ? b : a;
}

template <class A, class B>
constexpr auto max(A a, B b) {
  return a < b ? b : a;
}

template <class T, class Low, class High>
constexpr auto clamp(T x, Low low, High high) {
  return min(max(x, low), high);
}

template <detail::Arithmetic A, detail::Arithmetic B>
detail::Real<A, B> fmin(A a, B b) {
  return b < a || isnan(a) ? b : a;
}

template <detail::Arithmetic A, detail::Arithmetic B>
detail::Real<A, B> fmax(A a, B b) {
  return a < b || isnan(a) ? b : a;
}

template <detail::Arithmetic T>
auto sqrt(T x) {
  return detail::machine::sqrt(detail::Real<T>(x));
}

template <detail::Arithmetic T>
auto rsqrt(T x) {
  return 1 / sqrt(x);
}

template <detail::Arithmetic A, detail::Arithmetic B>
auto hypot(A a, B b) {
  using R = detail::Real<A, B>;
  const f64 x = fabs(a);
  const f64 y = fabs(b);
  // Scaling by a power of two keeps the squares in range, and is exact.
  const f64 larger = is_same<R, f32> ? 1 : max(x, y);
  const f64 scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
  const f64 length = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale;
  return isinf(x) || isinf(y) ? detail::infinity<R> : static_cast<R>(length);
}

}  // namespace kernary
