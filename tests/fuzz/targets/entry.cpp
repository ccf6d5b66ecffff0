#include <elf.h>

#include <algorithm>
#include <cstddef>

#include "cache/guard/match.h"
#include "cache/guard/notation.h"
#include "runtime/dispatch/launch_plan.h"
#include "runtime/lookup/candidate.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {
namespace {

/// An image with one function, `k`, which is not fit to run.
Artifact artifact_with_k() {
  struct File {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr symbols;
    Elf64_Shdr strings;
    Elf64_Sym symbol;
    std::array<char, 8> names;
  };
  const Target target = Target::native();
  const File file{
      {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3},
       .e_machine = Elf64_Half(target.family() == Target::Family::x86_64 ? EM_X86_64 : EM_AARCH64),
       .e_phoff = offsetof(File, segment),
       .e_shoff = offsetof(File, symbols),
       .e_phnum = 1,
       .e_shnum = 2},
      {.p_type = PT_LOAD, .p_filesz = 1, .p_memsz = 1},
      {.sh_type = SHT_SYMTAB,
       .sh_offset = offsetof(File, symbol),
       .sh_size = sizeof(Elf64_Sym),
       .sh_link = 1},
      {.sh_offset = offsetof(File, names), .sh_size = 2},
      {.st_info = STT_FUNC},
      {'k'}};
  return {.target = target.name(), .image = {reinterpret_cast<const char*>(&file), sizeof file}};
}

/// With 3 for each symbol, or the next value that the guard allows.
Guard call_for(const Guard& guard) {
  const auto settle = [&](Product& product) {
    Product value = product.factor();
    for (const std::string& symbol : product.symbols()) {
      const Constraint* constraint = guard.constraint_on(symbol);
      value = value * (constraint != nullptr ? constraint->least_from(3).value_or(0) : 3);
    }
    product = value;
  };
  Guard call{guard.op, guard.arguments, {}};
  for_each_tensor(call, [&](const std::string&, TensorPattern& tensor) {
    std::ranges::for_each(tensor.sizes, settle);
    std::ranges::for_each(tensor.strides, settle);
    tensor = pattern_of(meta_of(tensor));
  });
  return call;
}

}  // namespace

bool entry(std::string_view input) {
  static const Code code(artifact_with_k());
  const LoadedEntry loaded{{&code}};
  const std::size_t line_end = std::min(input.find('\n'), input.size());
  const Entry stored{.op = std::string(input.substr(0, input.find('('))),
                     .guard = std::string(input.substr(0, line_end)),
                     .target = "aarch64",  // With a CPU's target, no recipe can reach for a GPU.
                     .recipe = std::string(input.substr(line_end)),
                     .artifact = "k"};
  const auto op = OpDefinition::built_in(stored.op);
  const auto candidate = op ? Candidate::read(stored, *op, nullptr) : nullptr;
  if (!candidate || candidate->recipe() == nullptr) return false;
  return unless_refused([&] {
           const Binding call = op->bind(call_for(candidate->guard()));
           const auto symbols = match(candidate->guard(), Call(call.guard));
           return symbols &&
                  !LaunchPlan(call, *candidate->recipe(), *symbols, &loaded, {}).outputs().empty();
         })
      .value_or(false);
}

}  // namespace kernary::fuzz
