// The operations that the shared prelude needs of a GPU. It includes no CUDA header, for speed.
#pragma once

#include "../../prelude/types.h"

namespace kernary::detail::machine {

constexpr bool is_vectorised = false;
constexpr bool has_rounding_modes = false;
constexpr bool has_fma = true;

inline f32 abs(f32 x) { return ::fabsf(x); }
inline f64 abs(f64 x) { return ::fabs(x); }
inline f32 ceil(f32 x) { return ::ceilf(x); }
inline f64 ceil(f64 x) { return ::ceil(x); }
inline f32 floor(f32 x) { return ::floorf(x); }
inline f64 floor(f64 x) { return ::floor(x); }
inline f32 rint(f32 x) { return ::rintf(x); }
inline f64 rint(f64 x) { return ::rint(x); }
inline f32 sqrt(f32 x) { return ::sqrtf(x); }
inline f64 sqrt(f64 x) { return ::sqrt(x); }
inline f32 trunc(f32 x) { return ::truncf(x); }
inline f64 trunc(f64 x) { return ::trunc(x); }
inline f32 copysign(f32 x, f32 sign) { return ::copysignf(x, sign); }
inline f64 copysign(f64 x, f64 sign) { return ::copysign(x, sign); }
inline f32 fma(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
inline f64 fma(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

#ifdef __CUDA_ARCH__
#define KERNARY_HAS_HALF_INSTRUCTIONS
inline u16 to_half(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
inline f32 from_half(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// Spelt out, because the compiler splits a store whose parts it has just put together.
inline void store_whole(uint4* address, uint4 value) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x),
               "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
}

// Volatile, or one could be moved above the test that guards it.
inline u16 load_unchanging(const u16* address) {
  u16 bits;
  asm volatile("ld.global.nc.u16 %0, [%1];" : "=h"(bits) : "l"(address));
  return bits;
}
inline u32 load_unchanging(const u32* address) {
  u32 bits;
  asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(bits) : "l"(address));
  return bits;
}
inline u64 load_unchanging(const u64* address) {
  u64 bits;
  asm volatile("ld.global.nc.u64 %0, [%1];" : "=l"(bits) : "l"(address));
  return bits;
}
#endif

template <class T>
T load_unchanging(const T* address) {
  return *address;
}

template <class T>
void store_whole(T* address, T value) {
  *address = value;
}

// These two see only copies that live in registers. The templates reach memory through `Bytes`.
template <class T>
T load(const char* address) {
  T value;
  memcpy(&value, address, sizeof value);
  return value;
}
template <class T>
void store(char* address, T value) {
  memcpy(address, &value, sizeof value);
}

}  // namespace kernary::detail::machine
