// The inverses of the circular and the hyperbolic functions.
//
// Wanted by: acos acosh asin asinh atan atan2 atanh
#pragma once

#include "logarithm.h"

namespace kernary {
namespace detail {

/// asin(|x|) as `root + excess`. Beyond 1/2 that is instead half of what it lacks of pi/2.
template <class T>
struct ArcsineParts {
  static constexpr T half_pi = half_pi_high;
  static constexpr T half_pi_rest = (half_pi_high - half_pi) + half_pi_low;
  bool is_far;
  T root;
  T excess;

  constexpr explicit ArcsineParts(T x) : is_far(abs(x) > T(0.5)) {
    const T square = is_far ? (1 - abs(x)) / 2 : x * x;
    root = is_far ? sqrt(square) : abs(x);
    excess = root * square * polynomial(square, per_type<T>(asin_terms_f32, asin_terms_f64));
  }
};

/// Past this, 1 is lost in rounding beside x, and x * x has not yet overflowed.
template <class T>
constexpr T far_above_one = per_type<T>(0x1p26F, 0x1p55);

}  // namespace detail

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto atan2(A rise, B run) {
  using namespace detail;
  using R = Real<A, B>;
  const R y = abs(R(rise));
  const R x = abs(R(run));
  const bool steep = y > x;
  // Two zeros and two infinities have no quotient, but do have an angle.
  const f64 slope = x == y ? (x == 0 ? 0 : 1) : f64(steep ? x : y) / f64(steep ? y : x);
  const f64 z = slope * slope;
  const f64 series =
      is_same<R, f32> ? polynomial(z, short_atan_terms_f64) : polynomial(z, atan_terms_f64);
  const f64 octant = multiply_add(slope * z, series, slope);
  const f64 quarters = steep ? 1 : signbit(run) ? 2 : 0;
  const f64 rest = multiply_add(quarters, half_pi_low, steep != signbit(run) ? -octant : octant);
  return copysign(static_cast<R>(multiply_add(quarters, half_pi_high, rest)), R(rise));
}

template <detail::Arithmetic T>
constexpr auto atan(T x) {
  return atan2(x, detail::Real<T>(1));
}

template <detail::Arithmetic T>
constexpr auto asin(T value) {
  using R = detail::Real<T>;
  const detail::ArcsineParts<R> parts(value);
  const R far = (parts.half_pi - 2 * parts.root) - (2 * parts.excess - parts.half_pi_rest);
  return copysign(parts.is_far ? far : parts.root + parts.excess, R(value));
}

template <detail::Arithmetic T>
constexpr auto acos(T value) {
  using R = detail::Real<T>;
  const R x = value;
  const detail::ArcsineParts<R> parts(x);
  const R side = parts.is_far ? 1 : x;
  const R rest = parts.half_pi -
                 (copysign(parts.root, side) + (copysign(parts.excess, side) - parts.half_pi_rest));
  return !parts.is_far ? rest : 2 * (x > 0 ? parts.root + parts.excess : rest);
}

template <detail::Arithmetic T>
constexpr auto asinh(T value) {
  using R = detail::Real<T>;
  const R x = fabs(value);
  const bool is_large = x > detail::far_above_one<R>;
  const R excess = is_large ? x : x + x * x / (1 + sqrt(detail::multiply_add(x, x, R(1))));
  return copysign(log1p(excess) + (is_large ? R(1 / detail::log2_e) : 0), R(value));
}

template <detail::Arithmetic T>
constexpr auto acosh(T value) {
  using R = detail::Real<T>;
  const R t = R(value) - 1;
  const bool is_large = t > detail::far_above_one<R>;
  const R excess = is_large ? t : t + sqrt(detail::multiply_add(t, t, t + t));
  return t < 0 ? detail::not_a_number<R> : log1p(excess) + (is_large ? R(1 / detail::log2_e) : 0);
}

template <detail::Arithmetic T>
constexpr auto atanh(T value) {
  using R = detail::Real<T>;
  const R x = fabs(value);
  if (x >= 1) return x == 1 ? copysign(detail::infinity<R>, R(value)) : detail::not_a_number<R>;
  const R excess = x < R(0.5) ? detail::multiply_add(x + x, x / (1 - x), x + x) : (x + x) / (1 - x);
  return copysign(log1p(excess) / 2, R(value));
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(acos) KERNARY_SPELL(acosh) KERNARY_SPELL(asin) KERNARY_SPELL(asinh)
KERNARY_SPELL(atan) KERNARY_SPELL(atan2) KERNARY_SPELL(atanh)
    // clang-format on
