// Everything that a CUDA kernel is compiled after.
#pragma once

// First, because the shared prelude is built on it.
#include "machine.h"
//
#include "../../prelude/spellings.h"
#include "../common/row.h"
#include "points.h"
#include "rows.h"
#include "tiles.h"

#define KERNARY_CUDA 1
// NVRTC cannot relax the arithmetic of just one part of a program.
#define KERNARY_FAST_MATH

#define KERNARY_KERNEL(name, count, ...)                                    \
  extern "C" __attribute__((global, launch_bounds(__VA_ARGS__))) void name( \
      const __grid_constant__ Words<count> words)

// An author's kernels become plain functions, which the generated ones call.
#undef __global__
#define __global__ inline
#undef __launch_bounds__
#define __launch_bounds__(...)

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
