#include "compiler/workers/llvm/stack_usage.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

#include <algorithm>
#include <optional>

#include "cache/base/text.h"

namespace kernary::worker {
namespace {

constexpr std::uint64_t most_stack_bytes = 320 << 10;

/// Follows the calls that each function can make.
class CallDepths {
 public:
  explicit CallDepths(const FrameSizes& frames) : frames_(frames) {}

  /// The bytes in the deepest chain of calls from a function. Nothing if there is recursion.
  std::optional<std::uint64_t> from(const llvm::Function& function) {
    if (const auto [known, is_new] = depths_.try_emplace(&function); !is_new) return known->second;
    std::uint64_t deepest = 0;
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call == nullptr) continue;
      for (const llvm::Function& callee : *function.getParent()) {
        if (callee.isDeclaration() || !may_reach(*call, callee)) continue;
        const std::optional<std::uint64_t> depth = from(callee);
        if (!depth) return std::nullopt;
        deepest = std::max(deepest, *depth);
      }
    }
    const auto frame = frames_.find(&function);
    return depths_[&function] = deepest + (frame == frames_.end() ? 0 : frame->second);
  }

 private:
  static bool may_reach(const llvm::CallBase& call, const llvm::Function& callee) {
    if (!call.isIndirectCall()) return call.getCalledOperand() == &callee;
    return call.getFunctionType() == callee.getFunctionType() && callee.hasAddressTaken();
  }

  const FrameSizes& frames_;
  std::map<const llvm::Function*, std::optional<std::uint64_t>> depths_;
};

/// The arrays that are allocated as the function runs, which its frame does not count.
std::uint64_t late_array_bytes(const llvm::Function& function) {
  std::uint64_t bytes = 0;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto* array = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (array == nullptr || array->isStaticAlloca()) continue;
    const auto size = array->getAllocationSize(function.getParent()->getDataLayout());
    if (!size && array->getAlign() == 512) continue;  // The row loops bound their own.
    if (!size) {
      fail(
          "a local array has a size that is known only at run time, so it could overflow the "
          "stack; give it a constant size, or use the clause constant(...) or scratch(...)");
    }
    bytes += std::min(size->getFixedValue(), std::uint64_t{1} << 48);
  }
  return bytes;
}

}  // namespace

bool has_recursion(const llvm::Module& module) {
  const FrameSizes none;
  CallDepths depths(none);
  return std::ranges::any_of(module,
                             [&](const llvm::Function& each) { return !depths.from(each); });
}

void check_stack_usage(const llvm::Module& module, const FrameSizes& frames) {
  FrameSizes totals = frames;
  for (const llvm::Function& function : module) totals[&function] += late_array_bytes(function);
  CallDepths depths(totals);
  for (const llvm::Function& function : module) {
    const std::optional<std::uint64_t> bytes = depths.from(function);
    if (!bytes) fail("a function calls itself, so it could overflow the stack; write it as a loop");
    if (*bytes > most_stack_bytes) {
      fail(
          "the kernel needs {} KB of stack, and the limit is {} KB; make its local arrays smaller, "
          "or use the clause scratch(...)",
          (*bytes + 1023) >> 10, most_stack_bytes >> 10);
    }
  }
}

}  // namespace kernary::worker
