#include "compiler/workers/llvm/backend.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <array>
#include <stdexcept>

#include "compiler/workers/llvm/division_checks.h"
#include "compiler/workers/llvm/exponent_instructions.h"
#include "compiler/workers/llvm/memory_calls.h"
#include "compiler/workers/llvm/skip_unused_arms.h"
#include "compiler/workers/llvm/stack_usage.h"

namespace kernary::worker {
namespace {

// A kernel is one function once everything is inlined, so most of -O2 would find nothing to do.
constexpr const char* simplification =
    "function("
    "lower-expect,sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop(loop-rotate,loop-unroll-full),sroa,"
    "sccp,simplifycfg,adce)";
constexpr const char* vectorisation =
    "function("
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "loop-mssa(licm,loop-rotate,simple-loop-unswitch<nontrivial>),simplifycfg,"
    "loop(loop-rotate,loop-deletion,indvars),loop-vectorize,instcombine<no-verify-fixpoint>,"
    "simplifycfg,instcombine<no-verify-fixpoint>,sroa,instcombine<no-verify-fixpoint>,"
    "loop-mssa(licm),adce),globaldce";

/// The loop templates promise that iterations are independent, which holds for their own loads and
/// stores. Inlining spreads that promise to the body, whose local arrays all lanes would share. So
/// it is taken from the markers of their lifetimes, and a loop in which one is left loses it.
void withhold_independence_from_locals(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (instruction.isLifetimeStartOrEnd()) {
        instruction.setMetadata(llvm::LLVMContext::MD_access_group, nullptr);
      }
    }
  }
}

/// C++ has no way to say that memory stays the same while a kernel runs, which lets a load leave a
/// loop that stores. The prelude says it by the name of the function.
void mark_unchanging_loads(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.getName().starts_with("_ZN7kernary6detail15load_unchanging")) continue;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
      if (load == nullptr || llvm::isa<llvm::AllocaInst>(load->getPointerOperand())) continue;
      load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(module.getContext(), {}));
    }
  }
}

void inline_everything(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.hasDLLExportStorageClass()) continue;
    if (function.hasExternalLinkage() && function.hasDefaultVisibility()) continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.setComdat(nullptr);
    if (!function.hasFnAttribute(llvm::Attribute::NoInline)) {
      function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
  }
}

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, const char* names) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, names));
  passes.run(module, modules);
}

/// What the code generator reports.
struct Findings {
  std::string errors;
  FrameSizes frames;
};

void collect(const llvm::DiagnosticInfo* diagnostic, void* context) {
  auto& findings = *static_cast<Findings*>(context);
  if (const auto* frame = llvm::dyn_cast<llvm::DiagnosticInfoStackSize>(diagnostic)) {
    findings.frames[&frame->getFunction()] = frame->getStackSize();
  }
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(findings.errors);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

}  // namespace

void initialize_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeX86Disassembler();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
  LLVMInitializeAArch64Disassembler();
}

std::string emit_object(llvm::Module& module, const Machine& machine) {
  // Else the vectoriser bets that a run-time stride is 1, which the planner knows to be false.
  // Set for each kernel, because LLD resets every option.
  const std::array options = {"worker", "-enable-mem-access-versioning=false"};
  llvm::cl::ResetAllOptionOccurrences();
  llvm::cl::ParseCommandLineOptions(options.size(), options.data());

  Findings findings;
  std::string& errors = findings.errors;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(machine.triple, errors);
  if (target == nullptr) throw std::runtime_error(errors);
  const std::unique_ptr<llvm::TargetMachine> generator(target->createTargetMachine(
      machine.triple, machine.cpu, machine.features, {}, llvm::Reloc::PIC_));
  module.getContext().setDiagnosticHandlerCallBack(collect, &findings);

  mark_unchanging_loads(module);
  inline_everything(module);
  mark_divisors(module);
  // Tidied first, so that there is less to copy.
  run_passes(module, *generator, "function(sroa),always-inline,globaldce");
  if (has_recursion(module)) {
    run_passes(module, *generator,
               "function(sroa,simplifycfg,tailcallelim),always-inline,globaldce");
  }
  withhold_independence_from_locals(module);
  unmark_constant_divisors(module);
  run_passes(module, *generator, simplification);
  if (check_marked_divisors(module)) run_passes(module, *generator, "function(sroa)");
  declare_exponent_instructions(module);
  run_passes(module, *generator, vectorisation);
  lower_exponent_instructions(module);
  for (llvm::Function& function : module) {
    skip_unused_arms(function);
    expand_memory_calls(function, *generator);
    // So that the code generator reports the size of every frame.
    function.addFnAttr("warn-stack-size", "0");
  }

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  generator->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  check_stack_usage(module, findings.frames);
  if (!errors.empty()) throw std::runtime_error(errors);
  return std::string(object);
}

}  // namespace kernary::worker
