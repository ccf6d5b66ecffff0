// sin, cos and tan, accurate for arguments of any size.
//
// Wanted by: cos sin sincos tan
#pragma once

#include "exponential.h"

namespace kernary {
namespace detail {

/// An angle as whole quarter turns, of which only the last two bits matter, and a fraction of one.
struct QuarterTurns {
  f64 whole = 0;
  Sum fraction = {0, 0};

  template <bool precise>
  constexpr void add(f64 turns) {
    const Sum sum = exact_sum(fraction.high, turns - 4 * rint(turns / 4));
    const f64 carried = rint(sum.high);
    whole += carried;
    fraction = {sum.high - carried, precise ? fraction.low + sum.low : 0};
  }
};

/// Eight chunks of 2/pi, from the `first` on.
struct ChunkWindow {
  static constexpr int size = 8;
  static constexpr int first_bits = 6;
  i32 chunks[size + (1 << first_bits)];

  /// Slides the table by each bit of `first` in turn, because a vector cannot index it.
  constexpr explicit ChunkWindow(i32 first) {
    constexpr int known = sizeof two_over_pi_chunks / sizeof(int);
#pragma unroll
    for (int i = 0; i < size + (1 << first_bits); ++i)
      chunks[i] = i < known ? two_over_pi_chunks[i] : 0;
    slide<1 << (first_bits - 1)>(first);
  }

  template <int step>
  constexpr void slide(i32 first) {
#pragma unroll
    for (int i = 0; i < size + step - 1; ++i) {
      const i32 near = chunks[i];
      const i32 far = chunks[i + step];
      chunks[i] = (first & step) != 0 ? far : near;
    }
    if constexpr (step > 1) slide<step / 2>(first);
  }
};

/// Payne and Hanek's reduction: multiplies by 2/pi in pieces so short that every product is exact.
constexpr QuarterTurns quarter_turns(f32 angle) {
  QuarterTurns turns;
  f64 x = angle;
#pragma unroll
  for (int i = 0; i < ChunkWindow::size; ++i) {
    x *= 0x1p-24;
    turns.add<false>(x * two_over_pi_chunks[i]);
  }
  return turns;
}

constexpr QuarterTurns quarter_turns(f64 angle) {
  // Earlier chunks would only add whole turns.
  const i32 first = max(static_cast<i32>(bit_cast<u64>(angle) >> 52 & 0x7FF) - (1023 + 54), 0) / 24;
  const ChunkWindow window(first);
  QuarterTurns turns;
  f64 x = angle * power_of_two<f64>(1023 - 24 * first);
#pragma unroll
  for (int i = 0; i < ChunkWindow::size; ++i) {
    x *= 0x1p-24;
    turns.add<true>(upper_half(x) * window.chunks[i]);
    turns.add<true>((x - upper_half(x)) * window.chunks[i]);
  }
  return turns;
}

/// An angle that has no sign, less its nearest multiple of pi/2.
template <class T>
struct ReducedAngle {
  T rest;
  Bits<T> quadrant;  ///< In the low two bits.

  template <class Angle>
  constexpr explicit ReducedAngle(Angle angle) {
    if (angle > per_type<Angle>(0x1p17F, 0x1p20)) {
      const QuarterTurns turns = quarter_turns(angle);
      const auto [high, low] = turns.fraction;
      const Sum leading =
          is_same<T, f64> ? exact_product(high, half_pi_high) : Sum{high * half_pi_high, 0};
      rest = leading.high + (leading.low + low * half_pi_high + high * half_pi_low);
      quadrant = bit_cast<Bits<T>>(T(turns.whole) + integer_shifter<T>);
    } else if constexpr (is_same<T, f32> && machine::has_fma) {
      constexpr f32 parts[] = {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
      subtract_multiple<f32>(angle, parts);
    } else {
      // Three are so short that their products are exact, and two leave an exact difference.
      constexpr f64 parts[] = {0x1.921fb544p0, 0x1.0b46p-34, 0x1.1a626331p-54,
                               0x1.1701b839a252p-88};
      subtract_multiple<f64>(angle, parts);
    }
  }

 private:
  /// Cody and Waite's reduction, by parts that add up to pi/2.
  template <class Wide, int count>
  constexpr void subtract_multiple(Wide angle, const Wide (&parts)[count]) {
    const auto [multiple, bits] = NearestInteger<Wide>(angle, Wide(0x1.45f306dc9c883p-1));
#pragma unroll
    for (int i = 0; i < count; ++i) angle = multiply_add(multiple, -parts[i], angle);
    rest = angle;
    quadrant = bits;
  }
};

/// The angle may be of a narrower type than T.
template <class T>
struct SineAndCosine {
  T sine;
  T cosine;

  template <class Angle>
  constexpr explicit SineAndCosine(Angle angle) {
    const auto [r, quadrant] = ReducedAngle<T>(abs(angle));
    const T s = odd_series(r, per_type<T>(sin_terms_f32, sin_terms_f64));
    const T c =
        multiply_add(r * r, polynomial(r * r, per_type<T>(cos_terms_f32, cos_terms_f64)), T(1));
    const bool turned = (quadrant & 1) != 0;
    constexpr int to_sign = 8 * sizeof(T) - 2;
    sine = flip_sign(turned ? c : s, quadrant << to_sign ^ bit_cast<Bits<T>>(T(angle)));
    cosine = flip_sign(turned ? s : c, (quadrant + 1) << to_sign);
  }

 private:
  /// Negates x if the top bit of `bits` is set.
  static constexpr T flip_sign(T x, Bits<T> bits) {
    return bit_cast<T>(bit_cast<Bits<T>>(x) ^ (bits & bit_cast<Bits<T>>(T(-0.0))));
  }
};

}  // namespace detail

template <detail::Arithmetic T>
constexpr auto sin(T x) {
  return detail::SineAndCosine<detail::Real<T>>(detail::Real<T>(x)).sine;
}

template <detail::Arithmetic T>
constexpr auto cos(T x) {
  return detail::SineAndCosine<detail::Real<T>>(detail::Real<T>(x)).cosine;
}

template <detail::Arithmetic T>
constexpr auto tan(T x) {
  // In f32, the errors of the two would add up to 3 ULP.
  const detail::SineAndCosine<f64> both{detail::Real<T>(x)};
  return static_cast<detail::Real<T>>(both.sine / both.cosine);
}

template <class T>
constexpr void sincos(detail::If<true, T, void> x, T* sine, T* cosine) {
  const detail::SineAndCosine<T> both(x);
  *sine = both.sine;
  *cosine = both.cosine;
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(cos) KERNARY_SPELL(sin) KERNARY_SPELL(sincos) KERNARY_SPELL(tan)
    // clang-format on
