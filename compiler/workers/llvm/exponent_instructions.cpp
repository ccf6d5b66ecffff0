#include "compiler/workers/llvm/exponent_instructions.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/VFABIDemangler.h>

#include <array>

#include "cache/base/text.h"

namespace kernary::worker {
namespace {

struct ExponentInstruction {
  std::string_view prefix;  ///< Of the functions' names, as in kernels_src/loops/cpu/machine.h.
  llvm::Intrinsic::ID single;
  llvm::Intrinsic::ID wide;
  int immediate;  ///< 0 if it takes none.
};

constexpr int positive_or_nan = 0b1100;  // A mantissa from 1 to 2, or NaN for a negative number.
constexpr std::array<ExponentInstruction, 3> exponent_instructions = {{
    {"kernary_scalef", llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
     llvm::Intrinsic::x86_avx512_mask_scalef_pd_512, 0},
    {"kernary_getexp", llvm::Intrinsic::x86_avx512_mask_getexp_ps_512,
     llvm::Intrinsic::x86_avx512_mask_getexp_pd_512, 0},
    {"kernary_getmant", llvm::Intrinsic::x86_avx512_mask_getmant_ps_512,
     llvm::Intrinsic::x86_avx512_mask_getmant_pd_512, positive_or_nan},
}};

const ExponentInstruction* instruction_for(const llvm::Function& function) {
  for (const ExponentInstruction& each : exponent_instructions) {
    if (function.isDeclaration() && function.getName().starts_with(each.prefix)) return &each;
  }
  return nullptr;
}

std::vector<llvm::CallInst*> calls_of(llvm::Function& function) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::User* user : function.users()) {
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(user)) calls.push_back(call);
  }
  return calls;
}

/// Gives the version's name in the vector function ABI.
std::string declare_vector_version(llvm::Function& scalar, unsigned lanes) {
  llvm::Type* vector = llvm::FixedVectorType::get(scalar.getReturnType(), lanes);
  const std::vector parameters(scalar.arg_size(), vector);
  const std::string name = fmt::format("{}_x{}", scalar.getName().str(), lanes);
  llvm::Function* version =
      llvm::Function::Create(llvm::FunctionType::get(vector, parameters, false),
                             llvm::GlobalValue::ExternalLinkage, name, scalar.getParent());
  version->addFnAttrs({scalar.getContext(), scalar.getAttributes().getFnAttrs()});
  return fmt::format("_ZGV_LLVM_N{}{}_{}({})", lanes, std::string(scalar.arg_size(), 'v'),
                     scalar.getName().str(), name);
}

/// Only the 512-bit forms can ignore the thread's rounding mode, so fewer lanes are padded.
llvm::Value* lowered(llvm::CallInst& call, const ExponentInstruction& instruction) {
  constexpr int to_nearest = 8;
  llvm::IRBuilder builder(&call);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(call.getType());
  const unsigned lanes = vector != nullptr ? vector->getNumElements() : 1;
  const unsigned width = 512 / call.getType()->getScalarSizeInBits();
  llvm::SmallVector<llvm::Value*> parts;
  for (unsigned first = 0; first < lanes; first += width) {
    llvm::SmallVector<int> taken;
    for (unsigned i = 0; i < width; ++i) taken.push_back(static_cast<int>((first + i) % lanes));
    llvm::SmallVector<llvm::Value*> operands;
    for (llvm::Value* argument : call.args()) {
      operands.push_back(vector != nullptr ? builder.CreateShuffleVector(argument, taken)
                                           : builder.CreateVectorSplat(width, argument));
    }
    if (instruction.immediate != 0) operands.push_back(builder.getInt32(instruction.immediate));
    operands.append({llvm::PoisonValue::get(operands.front()->getType()),
                     llvm::ConstantInt::getAllOnesValue(builder.getIntNTy(width)),
                     builder.getInt32(to_nearest)});
    parts.push_back(
        builder.CreateIntrinsic(width == 16 ? instruction.single : instruction.wide, {}, operands));
  }
  if (vector == nullptr) return builder.CreateExtractElement(parts.front(), std::uint64_t{0});
  if (parts.size() > 1) return llvm::concatenateVectors(builder, parts);
  return builder.CreateShuffleVector(parts.front(), llvm::createSequentialMask(0, lanes, 0));
}

}  // namespace

void declare_exponent_instructions(llvm::Module& module) {
  constexpr unsigned most_lanes = 64;
  std::vector<llvm::Function*> scalars;
  for (llvm::Function& function : module) {
    if (instruction_for(function) != nullptr) scalars.push_back(&function);
  }
  for (llvm::Function* scalar : scalars) {
    scalar->addFnAttr(llvm::Attribute::Speculatable);
    std::vector<std::string> versions;
    for (unsigned lanes = 2; lanes <= most_lanes; lanes *= 2)
      versions.push_back(declare_vector_version(*scalar, lanes));
    for (llvm::CallInst* call : calls_of(*scalar)) {
      call->removeFnAttr(llvm::Attribute::NoBuiltin);  // Which would hide the versions.
      llvm::VFABI::setVectorVariantNames(call, versions);
    }
  }
}

void lower_exponent_instructions(llvm::Module& module) {
  for (llvm::Function& function : module) {
    const ExponentInstruction* instruction = instruction_for(function);
    if (instruction == nullptr) continue;
    for (llvm::CallInst* call : calls_of(function)) {
      call->replaceAllUsesWith(lowered(*call, *instruction));
      call->eraseFromParent();
    }
  }
}

}  // namespace kernary::worker
