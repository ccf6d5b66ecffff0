// Everything that a CPU kernel is compiled after. The worker precompiles it.
#pragma once

// First, because the shared prelude is built on it.
#include "machine.h"
//
#include "../../prelude/complex_maths.h"
#include "../../prelude/division.h"
#include "../../prelude/error_function.h"
#include "../../prelude/fma.h"
#include "../../prelude/gamma.h"
#include "../../prelude/representation.h"
#include "../../prelude/standard.h"
#include "../common/row.h"
#include "kernel_abi.h"
#include "points.h"
#include "rows.h"
#include "short_rows.h"
#include "streams.h"
#include "tiles.h"

#define KERNARY_CPU 1
#define __host__
#define __device__
#define __forceinline__ inline
#define KERNARY_FAST_MATH _Pragma("clang fp contract(fast) reassociate(on) reciprocal(on)")

#define KERNARY_KERNEL(name)                                                                  \
  extern "C" __attribute__((visibility("default"))) void name(                                \
      const KernaryOperand* __restrict operands, const long* __restrict integers, long begin, \
      long end)

namespace kernary {

using half = detail::Plain<detail::f16>;
using bfloat16 = detail::Plain<detail::bf16>;

}  // namespace kernary

namespace kernary::detail {

inline void report(const Status& status, void* word) {
  if (status.code != 0) __atomic_store_n(static_cast<i32*>(word), status.code, __ATOMIC_RELAXED);
}

}  // namespace kernary::detail
