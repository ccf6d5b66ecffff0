#include "compiler/codegen/program.h"

#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/recipe/kernel_abi.h"
#include "compiler/frontend/embedded.h"
#include "compiler/graph/graph_plan.h"

namespace kernary {

Program make_program(const Lowering& lowering, std::string op,
                     std::shared_ptr<const Sources> sources, std::string_view source_digest,
                     const Target& target, std::size_t line) {
  return {.op = std::move(op),
          .target = target,
          .source = lowering.source,
          .sources = std::move(sources),
          .summary = lowering.summary,
          .digest = Hasher()
                        .add(lowering.source)
                        .add(source_digest)
                        .add(prelude_digest())
                        .add(target.name())
                        .add(KERNARY_KERNEL_ABI_VERSION)
                        .digest(),
          .templates = lowering.templates,
          .line = line};
}

std::vector<Variant> make_variants(const OpDefinition& op, const Plan& plan,
                                   const std::optional<Target>& target) {
  if (!target) return {{.recipe = plan.recipe}};
  if (plan.graph) return {emit_graph(plan, *target)};
  const std::vector<Schedule> ranked = schedules(plan, *target);
  std::vector<Variant> variants(ranked.size());
  // The general one first, since it names the family of the others.
  for (std::size_t i = ranked.size(); i-- > 0;) {
    Lowering lowering = emit(plan, ranked[i]);
    Variant& variant = variants[i];
    variant.programs = {make_program(lowering, op.name(), op.sources(), op.source_digest(), *target,
                                     plan.declaration->line)};
    if (ranked[i].builds_in_a_size()) {
      variant.programs.front().family = variants.back().programs.front().digest;
    }
    variant.recipe = plan.recipe;
    variant.recipe.launches = std::move(lowering.launches);
    variant.recipe.workspace_bytes = std::move(lowering.workspace_bytes);
    variant.rank = static_cast<int>(ranked.size() - 1 - i);
  }
  return variants;
}

const std::string& prelude_digest() {
  static const Immortal digest([] {
    Hasher hasher;
    for (const EmbeddedFile& file : embedded_files()) {
      if (file.path.starts_with("prelude/") || file.path.starts_with("loops/")) {
        hasher.add(file.path).add(file.content);
      }
    }
    return hasher.digest();
  }());
  return digest.value;
}

}  // namespace kernary
