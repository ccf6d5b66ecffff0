#include "compiler/workers/llvm/skip_unused_arms.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <vector>

namespace kernary::worker {
namespace {

/// In instructions. A shorter arm costs less than a branch that is mispredicted.
constexpr std::size_t costly = 40;
constexpr unsigned true_operand = 1;
constexpr unsigned false_operand = 2;

using Selects = llvm::SmallSetVector<llvm::Instruction*, 4>;

/// `last`, and the earlier selects on its condition that nothing uses before it.
Selects group_ending_at(llvm::SelectInst& last) {
  const auto is_before_last = [&](llvm::User* user) {
    auto* instruction = llvm::cast<llvm::Instruction>(user);
    return instruction->getParent() == last.getParent() && !last.comesBefore(instruction);
  };
  Selects group;
  for (llvm::Instruction& each : llvm::make_range(last.getParent()->begin(), last.getIterator())) {
    if (llvm::isa<llvm::SelectInst>(each) && each.getOperand(0) == last.getCondition() &&
        llvm::none_of(each.users(), is_before_last)) {
      group.insert(&each);
    }
  }
  group.insert(&last);
  return group;
}

/// The instructions that serve only that operand of the selects, last first.
std::vector<llvm::Instruction*> arm_of(const Selects& group, unsigned operand) {
  llvm::SetVector<llvm::Instruction*> arm;
  const auto serves_arm = [&](const llvm::Use& use) {
    auto* user = llvm::cast<llvm::Instruction>(use.getUser());
    return group.contains(user) ? use.getOperandNo() == operand : arm.contains(user);
  };
  for (llvm::Instruction* each = group.back(); (each = each->getPrevNode()) != nullptr;) {
    if (llvm::isa<llvm::PHINode>(each)) break;
    if (!each->mayReadFromMemory() && !each->mayHaveSideEffects() && !each->use_empty() &&
        llvm::all_of(each->uses(), serves_arm)) {
      arm.insert(each);
    }
  }
  return {arm.begin(), arm.end()};
}

void guard(const Selects& group, unsigned operand, const std::vector<llvm::Instruction*>& arm) {
  llvm::Instruction* last = group.back();
  for (llvm::Instruction* select : llvm::drop_end(group)) select->moveBefore(last);
  llvm::Instruction* first = group.front();
  llvm::BasicBlock* before = first->getParent();

  llvm::IRBuilder<> builder(first);
  llvm::Value* taken = first->getOperand(0);
  if (operand == false_operand) taken = builder.CreateNot(taken);
  // A select may be poison in a lane, but a branch may not.
  taken = builder.CreateFreeze(taken);
  if (taken->getType()->isVectorTy()) taken = builder.CreateOrReduce(taken);
  llvm::Instruction* end = llvm::SplitBlockAndInsertIfThen(taken, first, false);
  llvm::BasicBlock* after = first->getParent();

  for (llvm::Instruction* each : llvm::reverse(arm)) each->moveBefore(end);
  for (llvm::Instruction* select : group) {
    select->moveBefore(end);
    llvm::PHINode* merged = llvm::PHINode::Create(select->getType(), 2, "", after->begin());
    select->replaceAllUsesWith(merged);
    merged->addIncoming(select, end->getParent());
    merged->addIncoming(select->getOperand(true_operand + false_operand - operand), before);
  }
}

}  // namespace

void skip_unused_arms(llvm::Function& function) {
  std::vector<llvm::SelectInst*> selects;
  for (llvm::Instruction& each : llvm::instructions(function)) {
    auto* select = llvm::dyn_cast<llvm::SelectInst>(&each);
    if (select != nullptr && select->getType()->isVectorTy()) selects.push_back(select);
  }
  // Last first, so that an outer condition is tested before those inside its arms.
  llvm::SmallPtrSet<llvm::Instruction*, 8> guarded;
  for (llvm::SelectInst* select : llvm::reverse(selects)) {
    if (guarded.contains(select)) continue;
    const Selects group = group_ending_at(*select);
    const auto when_true = arm_of(group, true_operand);
    const auto when_false = arm_of(group, false_operand);
    const bool true_is_longer = when_true.size() > when_false.size();
    const auto& longer = true_is_longer ? when_true : when_false;
    if (longer.size() < costly) continue;
    guard(group, true_is_longer ? true_operand : false_operand, longer);
    guarded.insert(group.begin(), group.end());
  }
}

}  // namespace kernary::worker
