// The parts of a float, its neighbours, and its class.
//
// Wanted by: fdim frexp ilogb llrint llround logb lrint lround modf nearbyint nextafter fpclassify
// isgreater isgreaterequal isless islessequal islessgreater isnormal isunordered ldexp lerp nan
// nexttoward scalbln scalbn
#pragma once

#include "arithmetic.h"

namespace kernary {

template <detail::Arithmetic T>
constexpr auto frexp(T value, int* exponent) {
  using R = detail::Real<T>;
  *exponent = 0;
  if (value == 0 || !isfinite(value)) return R(value);
  const detail::Digits digits(value);
  *exponent = static_cast<int>(digits.exponent + 53);
  return copysign(static_cast<R>(digits.as_double() * 0x1p-53), R(value));
}

template <detail::Arithmetic T>
constexpr auto ldexp(T value, i64 power) {
  using namespace detail;
  int own = 0;
  const f64 fraction = frexp(value, &own);
  // Only the second factor can round.
  const i64 exponent = clamp(own + clamp(power, -4000, 4000), -2000, 2000);
  return static_cast<Real<T>>(fraction * power_of_two<f64>(1023 + (exponent >> 1)) *
                              power_of_two<f64>(1023 + exponent - (exponent >> 1)));
}
template <detail::Arithmetic T>
constexpr auto scalbn(T value, int power) {
  return ldexp(value, power);
}
template <detail::Arithmetic T>
constexpr auto scalbln(T value, i64 power) {
  return ldexp(value, power);
}

template <detail::Arithmetic T>
constexpr int ilogb(T x) {
  if (x == 0 || !isfinite(x)) return isinf(x) ? highest<i32> : lowest<i32>;
  return static_cast<int>(detail::Digits(x).exponent + 52);
}

template <detail::Arithmetic T>
constexpr auto logb(T x) {
  using R = detail::Real<T>;
  return x == 0 ? -detail::infinity<R> : isfinite(x) ? static_cast<R>(ilogb(x)) : fabs(x);
}

template <class R>
constexpr R modf(detail::If<true, R, void> x, R* whole) {
  *whole = trunc(x);
  return copysign(isinf(x) ? 0 : x - *whole, x);
}

template <detail::Arithmetic T, detail::Arithmetic Goal>
constexpr auto nexttoward(T value, Goal goal) {
  using namespace detail;
  using R = Real<T>;
  const R x = value;
  if (isnan(x) || isnan(goal) || x == goal) return isnan(x) ? x : static_cast<R>(goal);
  const bool grows = x == 0 || (x < goal) == (x > 0);
  const R size = bit_cast<R>(bit_cast<Bits<R>>(abs(x)) + (grows ? 1 : ~Bits<R>{0}));
  return signbit(x == 0 ? goal : x) ? -size : size;
}
template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto nextafter(A x, B goal) {
  return nexttoward(detail::Real<A, B>(x), detail::Real<A, B>(goal));
}

template <detail::Arithmetic T>
constexpr bool isnormal(T x) {
  return isfinite(x) && fabs(x) >= detail::per_type<detail::Real<T>>(0x1p-126F, 0x1p-1022);
}

/// FP_NAN, FP_INFINITE, FP_ZERO, FP_SUBNORMAL or FP_NORMAL.
template <detail::Arithmetic T>
constexpr int fpclassify(T x) {
  return isnan(x) ? 0 : isinf(x) ? 1 : x == 0 ? 2 : isnormal(x) ? 4 : 3;
}

template <class = void>
constexpr f32 ldexpf(f32 x, int power) {
  return ldexp(x, power);
}
template <class = void>
constexpr f32 scalbnf(f32 x, int power) {
  return ldexp(x, power);
}
template <class = void>
constexpr f32 scalblnf(f32 x, i64 power) {
  return ldexp(x, power);
}
template <class = void>
constexpr f32 nexttowardf(f32 x, f64 goal) {
  return nexttoward(x, goal);
}

template <class = void>
constexpr f64 nan(const char* /*payload*/) {
  return detail::not_a_number<f64>;
}
template <class = void>
constexpr f32 nanf(const char* /*payload*/) {
  return detail::not_a_number<f32>;
}

template <detail::Arithmetic T>
constexpr auto nearbyint(T x) {
  return rint(x);
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr detail::Real<A, B> fdim(A a, B b) {
  return a <= b ? 0 : detail::Real<A, B>(a) - b;
}

/// Exact at both ends.
template <detail::Arithmetic A, detail::Arithmetic B, detail::Arithmetic C>
constexpr auto lerp(A from, B to, C share) {
  using R = detail::Real<A, B, C>;
  const R a = from;
  const R b = to;
  const R t = share;
  if ((a <= 0 && b >= 0) || (a >= 0 && b <= 0)) return t * b + (1 - t) * a;
  const R x = a + t * (b - a);
  return t == 1 ? b : (t > 1) == (b > a) ? max(b, x) : min(b, x);
}

#define KERNARY_ROUNDING(name, Integer, rounded)                                   \
  template <detail::Arithmetic T>                                                  \
  constexpr Integer name(T x) {                                                    \
    return fabs(x) < 0x1p63F ? static_cast<Integer>(rounded(x)) : lowest<Integer>; \
  }
#define KERNARY_COMPARISON(name, holds)                 \
  template <detail::Arithmetic A, detail::Arithmetic B> \
  constexpr bool name(A a, B b) {                       \
    return holds;                                       \
  }
// clang-format off
KERNARY_ROUNDING(lrint, long, rint) KERNARY_ROUNDING(llrint, long long, rint)
KERNARY_ROUNDING(lround, long, round) KERNARY_ROUNDING(llround, long long, round)
KERNARY_COMPARISON(isgreater, a > b) KERNARY_COMPARISON(isgreaterequal, a >= b)
KERNARY_COMPARISON(isless, a < b) KERNARY_COMPARISON(islessequal, a <= b)
KERNARY_COMPARISON(islessgreater, a < b || a > b) KERNARY_COMPARISON(isunordered, a != a || b != b)
#undef KERNARY_ROUNDING
#undef KERNARY_COMPARISON
;  // clang-format on

}  // namespace kernary

// clang-format off
KERNARY_SPELL(fdim) KERNARY_SPELL(frexp) KERNARY_SPELL(ilogb) KERNARY_SPELL(llrint)
KERNARY_SPELL(llround) KERNARY_SPELL(logb) KERNARY_SPELL(lrint) KERNARY_SPELL(lround)
KERNARY_SPELL(modf) KERNARY_SPELL(nearbyint) KERNARY_SPELL(nextafter) KERNARY_STD(fpclassify)
KERNARY_STD(isgreater) KERNARY_STD(isgreaterequal) KERNARY_STD(isless) KERNARY_STD(islessequal)
KERNARY_STD(islessgreater) KERNARY_STD(isnormal) KERNARY_STD(isunordered) KERNARY_STD(ldexp)
KERNARY_STD(lerp) KERNARY_STD(nan) KERNARY_STD(nexttoward) KERNARY_STD(scalbln) KERNARY_STD(scalbn)
KERNARY_STD(ldexpf) KERNARY_STD(nanf) KERNARY_STD(nexttowardf) KERNARY_STD(scalblnf)
KERNARY_STD(scalbnf)
    // clang-format on
