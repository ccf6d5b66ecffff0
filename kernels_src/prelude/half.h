// The floats of 16 and 8 bits. They exist only in memory: bodies see them as f32.
#pragma once

#include "arithmetic.h"

namespace kernary::detail {

/// The exponent and fraction fields of the float nearest to |value|, in a format that has so many
/// bits for each. It may be beyond the format's range, and is meaningless for a NaN.
template <int exponent_width, int fraction_width>
u32 narrowed_magnitude(f32 value) {
  constexpr int bias = (1 << (exponent_width - 1)) - 1;
  constexpr int dropped = 23 - fraction_width;
  const u32 wide = bit_cast<u32>(abs(value));
  const u32 nearest_even = wide + ((1 << (dropped - 1)) - 1) + (wide >> dropped & 1);
  const u32 normal = (nearest_even - ((127 - bias) << 23)) >> dropped;
  constexpr f32 units = 1 << (bias - 1 + fraction_width);
  const u32 subnormal = NearestInteger<f32>(abs(value), units).bits & 0xFFFF;
  return abs(value) < 1.0F / (1 << (bias - 1)) ? subnormal : normal;
}

struct BrainFloat {
  u16 bits;

  static BrainFloat from(f32 value) {
    const u32 wide = bit_cast<u32>(isnan(value) ? not_a_number<f32> : value);
    const u32 nearest_even = wide + 0x7FFF + (wide >> 16 & 1);
    return {static_cast<u16>(nearest_even >> 16)};
  }
  f32 widened() const { return bit_cast<f32>(u32{bits} << 16); }
};

struct Half {
  u16 bits;

#ifdef KERNARY_HAS_HALF_INSTRUCTIONS
  static Half from(f32 value) { return {machine::to_half(value)}; }
  f32 widened() const { return machine::from_half(bits); }
#else
  static Half from(f32 value) {
    const u32 finite = min(narrowed_magnitude<5, 10>(value), u32{0x7C00});
    return {static_cast<u16>((isnan(value) ? 0x7E00 : finite) | (signbit(value) ? 0x8000 : 0))};
  }
  f32 widened() const {
    const u32 magnitude = bits & 0x7FFF;
    const u32 rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
    const f32 value = magnitude < 0x400 ? static_cast<f32>(static_cast<i32>(magnitude)) * 0x1p-24F
                                        : bit_cast<f32>((magnitude << 13) + (rebias << 23));
    return (bits & 0x8000) != 0 ? -value : value;
  }
#endif
};

/// `largest` is what a value beyond the format's range becomes.
template <int exponent_width, u32 largest>
u8 to_float8(f32 value) {
  const u32 finite = min(narrowed_magnitude<exponent_width, 7 - exponent_width>(value), largest);
  return static_cast<u8>((isnan(value) ? 0x7F : finite) | (signbit(value) ? 0x80 : 0));
}

/// It has no infinity. As in PyTorch, a value that is too large becomes the largest, 448.
struct Float8E4M3 {
  u8 bits;

  static Float8E4M3 from(f32 value) { return {to_float8<4, 0x7E>(value)}; }
  f32 widened() const {
    const u32 magnitude = bits & 0x7F;
    const u32 rebias = magnitude == 0x7F ? 255 - 15 : 127 - 7;
    const f32 value = magnitude < 8 ? static_cast<f32>(static_cast<i32>(magnitude)) * 0x1p-9F
                                    : bit_cast<f32>((magnitude << 20) + (rebias << 23));
    return (bits & 0x80) != 0 ? -value : value;
  }
};

/// The upper byte of an f16.
struct Float8E5M2 {
  u8 bits;

  static Float8E5M2 from(f32 value) { return {to_float8<5, 0x7C>(value)}; }
  f32 widened() const { return Half{static_cast<u16>(bits << 8)}.widened(); }
};

}  // namespace kernary::detail
