#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/workers/llvm/machine.h"

namespace kernary::worker {

/// Clang, reading from memory alone: nothing on this machine can reach a kernel unhashed.
class Frontend {
 public:
  /// `libraries` are the files of Clang and LLVM that the worker runs on.
  explicit Frontend(std::span<char* const> libraries);

  /// Precompiles the prelude into a file beside the worker, which spares each later start that
  /// work.
  void save_precompiled(const Machine& machine, const std::string& prelude) const;

  /// `headers` alternates paths and contents. Throws Clang's diagnostics if the source is wrong.
  std::unique_ptr<llvm::Module> compile(llvm::LLVMContext& context, const Machine& machine,
                                        const std::string& source, const std::string& prelude,
                                        std::span<const std::string> headers);

 private:
  const std::string& precompiled(const Machine& machine, const std::string& prelude);
  /// Starts a saved file. It differs if the file is damaged, or was made in any other way.
  [[nodiscard]] std::string seal(const Machine& machine, const std::string& prelude,
                                 std::string_view content) const;

  std::string libraries_;
  std::string prelude_;
  std::map<std::string, std::string> precompiled_;  ///< `prelude_`, by target.
};

}  // namespace kernary::worker
