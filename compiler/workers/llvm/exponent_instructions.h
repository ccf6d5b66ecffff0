#pragma once

#include <llvm/IR/Module.h>

// AVX-512 can split a float into its exponent and mantissa, and scale it by a power of two. LLVM
// has no portable intrinsics for those, so the prelude calls functions that nothing defines.

namespace kernary::worker {

/// Before vectorising: says that each of those functions has a version for any number of lanes.
void declare_exponent_instructions(llvm::Module& module);
/// After it: turns every call into the instruction.
void lower_exponent_instructions(llvm::Module& module);

}  // namespace kernary::worker
