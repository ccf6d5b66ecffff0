#pragma once

#include <llvm/IR/Function.h>
#include <llvm/Target/TargetMachine.h>

namespace kernary::worker {

/// A kernel has no C library, so a copy that the code generator might not inline is expanded.
void expand_memory_calls(llvm::Function& function, const llvm::TargetMachine& machine);

}  // namespace kernary::worker
