// What NVRTC provides to a kernel, for compiling one with the host's Clang.
#pragma once

#include "machine.h"

#define __host__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __shared__ static
#define threadIdx (stand_in_machine->thread)
#define blockIdx (stand_in_machine->block)
#define blockDim (stand_in_machine->threads)
#define gridDim (stand_in_machine->blocks)
#define STAND_IN_UNTRACED __attribute__((no_sanitize("coverage")))

[[gnu::always_inline]] inline void* memcpy(void* to, const void* from, unsigned long bytes) {
  return __builtin_memcpy(to, from, bytes);
}

static StandInMachine* stand_in_machine;

// A vector, so that it is one access, whose alignment can be checked.
using uint4 = unsigned __attribute__((ext_vector_type(4)));

#define STAND_IN_MATHS(name)          \
  template <class... T>               \
  float name##f(T... x) {             \
    return __builtin_##name##f(x...); \
  }                                   \
  template <class... T>               \
  double name(T... x) {               \
    return __builtin_##name(x...);    \
  }
#define STAND_IN_ACCESS(kind, bytes)                                                          \
  extern "C" __attribute__((no_sanitize("coverage"), visibility("hidden"),                    \
                            used)) inline void __sanitizer_cov_##kind##bytes(void* address) { \
    if (stand_in_machine != nullptr) stand_in_machine->access(address, bytes);                \
  }

// clang-format off
STAND_IN_MATHS(fabs) STAND_IN_MATHS(ceil) STAND_IN_MATHS(floor) STAND_IN_MATHS(rint)
STAND_IN_MATHS(sqrt) STAND_IN_MATHS(trunc) STAND_IN_MATHS(copysign) STAND_IN_MATHS(fma)
STAND_IN_ACCESS(load, 1) STAND_IN_ACCESS(load, 2) STAND_IN_ACCESS(load, 4) STAND_IN_ACCESS(load, 8)
STAND_IN_ACCESS(store, 1) STAND_IN_ACCESS(store, 2) STAND_IN_ACCESS(store, 4) STAND_IN_ACCESS(store, 8)
STAND_IN_ACCESS(load, 16) STAND_IN_ACCESS(store, 16)
;  // clang-format on

// Less is inlined here than on a GPU, so a sound body may keep its call of this.
extern "C" __attribute__((used)) inline void kernary_unsound_row_body() { __builtin_trap(); }
inline void __assertfail(const char*, const char*, int, const char*, int) { __builtin_trap(); }
inline void __syncthreads() { stand_in_machine->barrier(); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long>(a) * b >> 32; }
inline unsigned long __umul64hi(unsigned long a, unsigned long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, unsigned lanes) {
  unsigned long word = 0;
  memcpy(&word, &value, sizeof value);
  word = stand_in_machine->shuffle(word, lanes);
  memcpy(&value, &word, sizeof value);
  return value;
}

// One thread runs at a time, so any access is atomic.
template <class T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}
inline void __threadfence() {}
inline unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
  const unsigned old = *address;
  if (old == expected) *address = value;
  return old;
}

alignas(16) static char stand_in_dynamic_shared[227 * 1024];

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start, _end;

/// Runs one thread of a kernel.
template <class Parameter>
STAND_IN_UNTRACED void stand_in_enter(void (*kernel)(Parameter), StandInMachine* machine,
                                      const void* parameter) {
  machine->image_begin = &__ehdr_start;
  machine->image_end = &_end;
  stand_in_machine = machine;
  // Through a volatile pointer, because a kernel that was inlined here would not be traced.
  void (*volatile called)(Parameter) = kernel;
  called(*static_cast<const Parameter*>(parameter));
}
