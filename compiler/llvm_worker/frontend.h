#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/llvm_worker/machine.h"

namespace kernary::worker {

/// Clang, reading from memory alone: nothing on this machine can reach a kernel unhashed.
class Frontend {
 public:
  /// `headers` alternates paths and contents. Throws Clang's diagnostics if the source is wrong.
  std::unique_ptr<llvm::Module> compile(llvm::LLVMContext& context, const Machine& machine,
                                        const std::string& source, const std::string& prelude,
                                        std::span<const std::string> headers);

 private:
  const std::string& precompiled(const Machine& machine, const std::string& prelude);

  std::string prelude_;
  std::map<std::string, std::string> precompiled_;  ///< `prelude_`, by CPU.
};

}  // namespace kernary::worker
