// sin, cos and tan, accurate for arguments of any size; and atan2.
#pragma once

#include "arithmetic.h"
#include "coefficients.h"

namespace kernary {
namespace detail {

constexpr f64 half_pi_high = 0x1.921fb54442d18p0;
constexpr f64 half_pi_low = 0x1.1a62633145c07p-54;

/// An angle as whole quarter turns, of which only the last two bits matter, and a fraction of one.
struct QuarterTurns {
  f64 whole = 0;
  Sum fraction = {0, 0};

  template <bool precise>
  void add(f64 turns) {
    const Sum sum = exact_sum(fraction.high, turns - 4 * rint(turns / 4));
    const f64 carried = rint(sum.high);
    whole += carried;
    fraction = {sum.high - carried, precise ? fraction.low + sum.low : 0};
  }
};

/// Payne and Hanek's reduction: multiplies by 2/pi in pieces so short that every product is exact.
template <class T>
QuarterTurns quarter_turns(T angle) {
  constexpr bool precise = is_same<T, f64>;
  f64 x = angle;
  i32 first = 0;
  if constexpr (precise) {
    // Earlier chunks would only add whole turns.
    first = max(static_cast<i32>(bit_cast<u64>(x) >> 52 & 0x7FF) - (1023 + 54), 0) / 24;
    x *= power_of_two<f64>(1023 - 24 * first);
  }
  QuarterTurns turns;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    x *= 0x1p-24;
    const f64 chunk = two_over_pi_chunks[first + i];
    turns.add<precise>((precise ? upper_half(x) : x) * chunk);
    if constexpr (precise) turns.add<precise>((x - upper_half(x)) * chunk);
  }
  return turns;
}

template <class T>
struct SineAndCosine {
  T sine;
  T cosine;

  explicit SineAndCosine(T angle) {
    const QuarterTurns turns = quarter_turns(angle);
    const auto [high, low] = turns.fraction;
    const f64 reduced = multiply_add(high, half_pi_high, low * half_pi_high + high * half_pi_low);
    const T r = abs(angle) < T(0.78) ? angle : static_cast<T>(reduced);
    const T z = r * r;
    const T odd = polynomial(z, per_type<T>(sin_terms_f32, sin_terms_f64));
    const T s = copysign(multiply_add(r * z, odd, r), r);
    const T c = multiply_add(z, polynomial(z, per_type<T>(cos_terms_f32, cos_terms_f64)), T(1));
    const u64 quadrant = bit_cast<u64>(turns.whole + 0x1.8p52);
    const T across = (quadrant & 1) != 0 ? c : s;
    const T along = (quadrant & 1) != 0 ? -s : c;
    sine = (quadrant & 2) != 0 ? -across : across;
    cosine = (quadrant & 2) != 0 ? -along : along;
  }
};

}  // namespace detail

template <detail::Arithmetic T>
auto sin(T x) {
  return detail::SineAndCosine<detail::Real<T>>(x).sine;
}

template <detail::Arithmetic T>
auto cos(T x) {
  return detail::SineAndCosine<detail::Real<T>>(x).cosine;
}

template <detail::Arithmetic T>
auto tan(T x) {
  const detail::SineAndCosine<detail::Real<T>> both(x);
  return both.sine / both.cosine;
}

template <detail::Arithmetic A, detail::Arithmetic B>
auto atan2(A rise, B run) {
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

}  // namespace kernary
