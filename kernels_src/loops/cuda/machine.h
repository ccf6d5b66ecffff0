// The operations that the shared prelude needs of a GPU. It includes no CUDA header, for speed.
#pragma once

#include "../../prelude/folded.h"

// NVRTC has its own functions in the global namespace.
#define KERNARY_GLOBAL(name)

namespace kernary::detail::machine {

constexpr bool is_vectorised = false;
constexpr bool has_rounding_modes = false;
constexpr bool has_fma = true;

#define KERNARY_INSTRUCTION(name, builtin) \
  template <class T, class... Rest>        \
  constexpr T name(T x, Rest... rest) {    \
    KERNARY_FOLD(name(x, rest...));        \
    if constexpr (is_same<T, f32>) {       \
      return ::builtin##f(x, rest...);     \
    } else {                               \
      return ::builtin(x, rest...);        \
    }                                      \
  }
// clang-format off
KERNARY_INSTRUCTION(abs, fabs) KERNARY_INSTRUCTION(ceil, ceil) KERNARY_INSTRUCTION(floor, floor)
KERNARY_INSTRUCTION(rint, rint) KERNARY_INSTRUCTION(sqrt, sqrt) KERNARY_INSTRUCTION(trunc, trunc)
KERNARY_INSTRUCTION(copysign, copysign) KERNARY_INSTRUCTION(fma, fma)
#undef KERNARY_INSTRUCTION
;  // clang-format on

#define KERNARY_ASSERT(holds, text) \
  ((holds) ? void() : ::__assertfail(text, __FILE__, __LINE__, __func__, 1))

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
inline uint4 load_unchanging(const uint4* address) {
  uint4 bits;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(address));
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
