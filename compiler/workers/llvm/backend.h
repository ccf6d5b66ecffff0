#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "compiler/workers/llvm/machine.h"

namespace kernary::worker {

/// Call once, before anything else here.
void initialize_llvm();

/// Optimises the module and returns an ELF object.
std::string emit_object(llvm::Module& module, const Machine& machine);

}  // namespace kernary::worker
