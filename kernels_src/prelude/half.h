// The 16-bit floats. They exist only in memory: bodies see them as f32.
#pragma once

#include "arithmetic.h"

namespace kernary::detail {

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
    const u32 wide = bit_cast<u32>(abs(value));
    const u32 normal = (wide - ((127 - 15) << 23) + 0xFFF + (wide >> 13 & 1)) >> 13;
    // Beside 0.5, the last bit of an f32 is worth the smallest f16, so the addition rounds for us.
    const u32 subnormal = bit_cast<u32>(abs(value) + 0.5F) - bit_cast<u32>(0.5F);
    const u32 finite = abs(value) < 0x1p-14F ? subnormal : min(normal, u32{0x7C00});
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

}  // namespace kernary::detail
