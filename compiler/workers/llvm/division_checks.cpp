#include "compiler/workers/llvm/division_checks.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "cache/recipe/kernel_abi.h"

namespace kernary::worker {
namespace {

/// A mark is a call of an undefined function with this prefix, which returns its argument.
constexpr llvm::StringRef mark_prefix = "kernary.divisor.";
/// As in kernels_src/loops/cpu/machine.h.
constexpr llvm::StringRef assertion_name = "kernary.assertion";

bool is_loop_template(const llvm::Function& function) {
  // Free functions, const members, and the lambdas inside each.
  constexpr std::array<llvm::StringRef, 4> prefixes = {
      "_ZN7kernary6detail", "_ZNK7kernary6detail", "_ZZN7kernary6detail", "_ZZNK7kernary6detail"};
  return std::ranges::any_of(
      prefixes, [&](llvm::StringRef prefix) { return function.getName().starts_with(prefix); });
}

bool is_harmless(const llvm::Value* divisor) {
  const llvm::APInt* value = nullptr;
  return match(divisor, llvm::PatternMatch::m_APInt(value)) && !value->isZero() &&
         !value->isAllOnes();
}

llvm::FunctionCallee mark_for(llvm::Module& module, llvm::Type* type) {
  std::string name = mark_prefix.str();
  llvm::raw_string_ostream(name) << *type;
  llvm::FunctionCallee callee = module.getOrInsertFunction(name, type, type);
  // It can be dropped if it is unused, but not moved above a test that guards it.
  auto& function = llvm::cast<llvm::Function>(*callee.getCallee());
  function.setDoesNotAccessMemory();
  function.setDoesNotThrow();
  function.setWillReturn();
  return callee;
}

void mark(llvm::Instruction& division) {
  using llvm::Instruction;
  llvm::Type* type = division.getType();
  llvm::IRBuilder<> builder(&division);
  llvm::Value* divisor =
      builder.CreateCall(mark_for(*division.getModule(), type), {division.getOperand(1)});
  division.setOperand(1, divisor);
  if (division.getOpcode() == Instruction::UDiv || division.getOpcode() == Instruction::URem)
    return;

  // x / -1 is -x / 1, and x % -1 is -x % 1. Neither of those traps.
  llvm::Value* negates = builder.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type));
  llvm::Value* dividend = division.getOperand(0);
  division.setOperand(0, builder.CreateSelect(negates, builder.CreateNeg(dividend), dividend));
  division.setOperand(1, builder.CreateSelect(negates, llvm::ConstantInt::get(type, 1), divisor));
}

std::vector<llvm::CallInst*> marks_in(llvm::Module& module, llvm::StringRef prefix = mark_prefix) {
  std::vector<llvm::CallInst*> marks;
  for (llvm::Function& function : module) {
    if (!function.getName().starts_with(prefix)) continue;
    for (llvm::User* user : function.users()) marks.push_back(llvm::cast<llvm::CallInst>(user));
  }
  return marks;
}

bool is_helper(const llvm::Function& function) {
  return !function.isDeclaration() && function.hasLocalLinkage();
}

llvm::FunctionType* with_leading_pointer(const llvm::FunctionType& type) {
  std::vector<llvm::Type*> parameters = {llvm::PointerType::get(type.getContext(), 0)};
  parameters.insert(parameters.end(), type.param_begin(), type.param_end());
  return llvm::FunctionType::get(type.getReturnType(), parameters, type.isVarArg());
}

llvm::AttributeList with_leading_pointer(llvm::LLVMContext& context,
                                         const llvm::AttributeList& attributes, unsigned count) {
  std::vector<llvm::AttributeSet> parameters(1);
  for (unsigned i = 0; i < count; ++i) parameters.push_back(attributes.getParamAttrs(i));
  return llvm::AttributeList::get(context, attributes.getFnAttrs(), attributes.getRetAttrs(),
                                  parameters)
      .removeFnAttribute(context, llvm::Attribute::Memory);
}

/// A local variable of each kernel that holds the highest code of its faults.
class Flags {
 public:
  /// A function that was not inlined gets the address of its kernel's flag as a first parameter.
  void pass_to_helpers(llvm::Module& module) {
    std::vector<llvm::Function*> helpers;
    for (llvm::Function& function : module) {
      if (is_helper(function)) helpers.push_back(&function);
    }
    for (llvm::Function* helper : helpers) add_parameter(*helper);
    std::vector<llvm::CallInst*> calls;
    for (llvm::Function& function : module) {
      for (llvm::Instruction& instruction : llvm::instructions(function)) {
        auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
        if (call == nullptr) continue;
        const auto* callee = llvm::dyn_cast<llvm::Function>(call->getCalledOperand());
        if (call->isIndirectCall() || (callee != nullptr && is_helper(*callee)))
          calls.push_back(call);
      }
    }
    for (llvm::CallInst* call : calls) add_argument(*call);
  }

  void raise(llvm::Instruction& before, llvm::Value* code) {
    llvm::Value* flag = of(*before.getFunction());
    llvm::IRBuilder<> builder(&before);
    llvm::Value* earlier = builder.CreateLoad(builder.getInt32Ty(), flag);
    builder.CreateStore(builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, earlier, code), flag);
  }

 private:
  llvm::Value* of(llvm::Function& function) {
    if (is_helper(function)) return function.getArg(0);
    llvm::Value*& flag = flags_[&function];
    if (flag == nullptr) flag = declare_in(function);
    return flag;
  }

  static void add_parameter(llvm::Function& old) {
    llvm::Function* function = llvm::Function::Create(with_leading_pointer(*old.getFunctionType()),
                                                      old.getLinkage(), "", old.getParent());
    function->takeName(&old);
    function->setAttributes(
        with_leading_pointer(old.getContext(), old.getAttributes(), old.arg_size()));
    function->splice(function->begin(), &old);
    for (llvm::Argument& each : old.args())
      each.replaceAllUsesWith(function->getArg(each.getArgNo() + 1));
    old.replaceAllUsesWith(function);
    old.eraseFromParent();
  }

  void add_argument(llvm::CallInst& old) {
    std::vector<llvm::Value*> arguments = {of(*old.getFunction())};
    arguments.insert(arguments.end(), old.arg_begin(), old.arg_end());
    llvm::CallInst* call = llvm::IRBuilder<>(&old).CreateCall(
        with_leading_pointer(*old.getFunctionType()), old.getCalledOperand(), arguments);
    call->setAttributes(
        with_leading_pointer(old.getContext(), old.getAttributes(), old.arg_size()));
    old.replaceAllUsesWith(call);
    old.eraseFromParent();
  }

  /// The kernel reports the flag as it returns, which leaves its loops free to be vectorised.
  static llvm::Value* declare_in(llvm::Function& kernel) {
    llvm::IRBuilder<> builder(&kernel.getEntryBlock().front());
    llvm::Value* flag = builder.CreateAlloca(builder.getInt32Ty());
    builder.CreateStore(builder.getInt32(0), flag);
    std::vector<llvm::Instruction*> returns;
    for (llvm::BasicBlock& block : kernel) {
      if (llvm::isa<llvm::ReturnInst>(block.back())) returns.push_back(&block.back());
    }
    for (llvm::Instruction* last : returns) {
      builder.SetInsertPoint(last);
      llvm::Value* code = builder.CreateLoad(builder.getInt32Ty(), flag);
      builder.SetInsertPoint(
          llvm::SplitBlockAndInsertIfThen(builder.CreateIsNotNull(code), last, false));
      llvm::Value* slot = builder.CreateGEP(builder.getPtrTy(), kernel.getArg(0),
                                            llvm::ConstantInt::getSigned(builder.getInt64Ty(), -1));
      builder
          .CreateAlignedStore(code, builder.CreateLoad(builder.getPtrTy(), slot), llvm::Align(4))
          ->setAtomic(llvm::AtomicOrdering::Monotonic);
    }
    return flag;
  }

  std::map<const llvm::Function*, llvm::Value*> flags_;
};

}  // namespace

void mark_divisors(llvm::Module& module) {
  std::vector<llvm::Instruction*> divisions;
  for (llvm::Function& function : module) {
    if (is_loop_template(function)) continue;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (instruction.isIntDivRem() && !is_harmless(instruction.getOperand(1)))
        divisions.push_back(&instruction);
    }
  }
  for (llvm::Instruction* division : divisions) mark(*division);
}

void unmark_constant_divisors(llvm::Module& module) {
  for (llvm::CallInst* call : marks_in(module)) {
    if (!is_harmless(call->getArgOperand(0))) continue;
    call->replaceAllUsesWith(call->getArgOperand(0));
    call->eraseFromParent();
  }
}

bool check_marked_divisors(llvm::Module& module) {
  unmark_constant_divisors(module);
  const std::vector<llvm::CallInst*> marks = marks_in(module);
  const std::vector<llvm::CallInst*> assertions = marks_in(module, assertion_name);
  Flags flags;
  const auto is_in_helper = [](llvm::CallInst* call) { return is_helper(*call->getFunction()); };
  if (std::ranges::any_of(marks, is_in_helper) || std::ranges::any_of(assertions, is_in_helper))
    flags.pass_to_helpers(module);
  for (llvm::CallInst* call : assertions) {
    llvm::IRBuilder<> builder(call);
    flags.raise(*call, builder.CreateAdd(call->getArgOperand(0),
                                         builder.getInt32(KERNARY_FAILED_ASSERTION)));
    call->eraseFromParent();
  }
  for (llvm::CallInst* call : marks) {
    llvm::IRBuilder<> builder(call);
    llvm::Value* divisor = call->getArgOperand(0);
    llvm::Value* is_zero = builder.CreateIsNull(divisor);
    llvm::Value* any = divisor->getType()->isVectorTy() ? builder.CreateOrReduce(is_zero) : is_zero;
    flags.raise(*call, builder.CreateSelect(any, builder.getInt32(KERNARY_DIVISION_BY_ZERO),
                                            builder.getInt32(0)));
    call->replaceAllUsesWith(
        builder.CreateSelect(is_zero, llvm::ConstantInt::get(divisor->getType(), 1), divisor));
    call->eraseFromParent();
  }
  return !marks.empty() || !assertions.empty();
}

}  // namespace kernary::worker
