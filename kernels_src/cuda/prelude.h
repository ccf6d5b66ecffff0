// Everything that a CUDA kernel is compiled after.
#pragma once

// First, because the shared prelude is built on it.
#include "machine.h"
//
#include "../prelude/spellings.h"
#include "rows.h"
#include "tiles.h"

// NVRTC cannot relax the arithmetic of just one part of a program.
#define KERNARY_FAST_MATH

namespace kernary::detail {

/// A kernel's one parameter: a launch's operands, then its integers.
template <int operand_count, int integer_count>
struct Parameters {
  i64 operands[operand_count];
  i64 integers[integer_count];
};

/// The word is in pinned host memory, and is read when the stream is synchronised.
inline void report(const Status& status, i64 word) {
  if (status.code != 0) *reinterpret_cast<volatile i32*>(word) = status.code;
}

}  // namespace kernary::detail
