#include "compiler/workers/llvm/memory_calls.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/LowerMemIntrinsics.h>

#include <cstdint>
#include <vector>

namespace kernary::worker {
namespace {

/// In bytes. The code generator inlines the first, and plain moves suit up to the second.
constexpr std::uint64_t always_inlined = 32;
constexpr std::uint64_t longest_moves = 256;

bool is_at_most(const llvm::MemIntrinsic& call, std::uint64_t bytes) {
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(call.getLength());
  return length != nullptr && length->getZExtValue() <= bytes;
}

void expand_to_moves(llvm::MemIntrinsic& call) {
  llvm::IRBuilder<> builder(&call);
  if (const auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&call)) {
    builder.CreateMemCpyInline(copy->getRawDest(), copy->getDestAlign(), copy->getRawSource(),
                               copy->getSourceAlign(), call.getLength(), call.isVolatile());
  } else {
    builder.CreateMemSetInline(call.getRawDest(), call.getDestAlign(),
                               llvm::cast<llvm::MemSetInst>(call).getValue(), call.getLength(),
                               call.isVolatile());
  }
}

/// Does most of a copy or fill in a loop of vectors, and leaves the call with the last few bytes.
/// LLVM's own loops go by bytes.
void peel_vectors(llvm::MemIntrinsic& call) {
  constexpr unsigned bytes = 32;
  llvm::IRBuilder<> builder(&call);
  llvm::Value* size = llvm::ConstantInt::get(call.getLength()->getType(), bytes);
  llvm::Value* count = builder.CreateUDiv(call.getLength(), size);
  llvm::Type* vector = llvm::FixedVectorType::get(builder.getInt8Ty(), bytes);
  const auto at = [&](llvm::Value* start, llvm::Value* i) {
    return builder.CreateGEP(vector, start, i);
  };
  auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&call);

  auto* if_any = llvm::SplitBlockAndInsertIfThen(builder.CreateIsNotNull(count), &call, false);
  const auto [body, index] = llvm::SplitBlockAndInsertSimpleForLoop(count, if_any);
  builder.SetInsertPoint(body);
  llvm::Value* value =
      copy != nullptr
          ? builder.CreateAlignedLoad(vector, at(copy->getRawSource(), index), llvm::Align(1),
                                      call.isVolatile())
          : builder.CreateVectorSplat(bytes, llvm::cast<llvm::MemSetInst>(call).getValue());
  builder.CreateAlignedStore(value, at(call.getRawDest(), index), llvm::Align(1),
                             call.isVolatile());

  builder.SetInsertPoint(&call);
  call.setLength(builder.CreateURem(call.getLength(), size));
  call.setDest(at(call.getRawDest(), count));
  call.setDestAlignment(llvm::Align(1));
  if (copy == nullptr) return;
  copy->setSource(at(copy->getRawSource(), count));
  copy->setSourceAlignment(llvm::Align(1));
}

void expand(llvm::MemIntrinsic& call, const llvm::TargetTransformInfo& target) {
  if (auto* move = llvm::dyn_cast<llvm::MemMoveInst>(&call)) {
    llvm::expandMemMoveAsLoop(move, target);
    return;
  }
  if (!is_at_most(call, longest_moves)) peel_vectors(call);
  // What is left of a constant length is now short.
  if (is_at_most(call, longest_moves)) {
    expand_to_moves(call);
  } else if (auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&call)) {
    llvm::expandMemCpyAsLoop(copy, target);
  } else {
    llvm::expandMemSetAsLoop(llvm::cast<llvm::MemSetInst>(&call));
  }
}

}  // namespace

void expand_memory_calls(llvm::Function& function, const llvm::TargetMachine& machine) {
  std::vector<llvm::MemIntrinsic*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction);
    if (call == nullptr || call->getIntrinsicID() == llvm::Intrinsic::memcpy_inline) continue;
    if (!is_at_most(*call, always_inlined)) calls.push_back(call);
  }
  for (llvm::MemIntrinsic* call : calls) {
    expand(*call, machine.getTargetTransformInfo(function));
    call->eraseFromParent();
  }
}

}  // namespace kernary::worker
