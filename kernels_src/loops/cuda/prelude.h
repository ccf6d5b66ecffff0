// What every CUDA kernel is compiled after. NVRTC parses it each time, so the driver adds the other
// files of the prelude only if the kernel has a word from their "Wanted by:" line.
#pragma once

// First, because the shared prelude is built on it.
#include "machine.h"
//
#include "../../prelude/fma.h"
#include "rows.h"

#define KERNARY_CUDA 1
// NVRTC cannot relax the arithmetic of just one part of a program.
#define KERNARY_FAST_MATH

#define KERNARY_KERNEL(name, count, ...)                                    \
  extern "C" __attribute__((global, launch_bounds(__VA_ARGS__))) void name( \
      const __grid_constant__ Words<count> words)

namespace kernary::detail {

union Operand {
  void* pointer;
  i64 integer;
  f64 real;
};

/// A kernel's one parameter: a launch's operands, then its integers.
template <int count>
struct Words {
  Operand at[count];
};

/// The word is in pinned host memory, and is read when the stream is synchronised.
inline void report(const Status& status, void* word) {
  if (status.code != 0) *static_cast<volatile i32*>(word) = status.code;
}

}  // namespace kernary::detail
