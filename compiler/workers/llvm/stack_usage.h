#pragma once

#include <llvm/IR/Module.h>

#include <cstdint>
#include <map>

namespace kernary::worker {

/// In bytes, as the code generator reports them.
using FrameSizes = std::map<const llvm::Function*, std::uint64_t>;

/// Whether some function may call itself, directly or through others.
bool has_recursion(const llvm::Module& module);

/// Throws if a kernel could need more stack than the manual asks its caller to have.
void check_stack_usage(const llvm::Module& module, const FrameSizes& frames);

}  // namespace kernary::worker
