#pragma once

#include <llvm/IR/Function.h>

namespace kernary::worker {

/// The vectoriser computes both arms of a condition and then selects. This puts each costly arm
/// behind a test of whether any lane takes it, so that a rare case costs a loop almost nothing.
void skip_unused_arms(llvm::Function& function);

}  // namespace kernary::worker
