#include "compiler/program.h"

#include "cache/kernel_abi.h"
#include "cache/notation.h"
#include "cache/support/hash.h"
#include "cache/support/immortal.h"
#include "compiler/embedded.h"

namespace kernary {
namespace {

Variant make_variant(const OpDefinition& op, const Plan& plan, const std::optional<Target>& target,
                     const std::string& family) {
  Variant variant{plan.recipe, {}};
  if (!target) return variant;
  Lowering lowering = plan.lower(!family.empty());
  std::erase_if(lowering.launches,
                [](const Recipe::Launch& launch) { return launch.condition == 0; });
  variant.recipe.launches = std::move(lowering.launches);
  variant.recipe.workspace_bytes = std::move(lowering.workspace_bytes);
  plan.derived.expand(variant.recipe);
  std::string digest = Hasher()
                           .add(lowering.source)
                           .add(op.source_digest())
                           .add(prelude_digest())
                           .add(target->name())
                           .add(KERNARY_KERNEL_ABI_VERSION)
                           .digest();
  variant.program = {op.name(),
                     *target,
                     std::move(lowering.source),
                     op.sources(),
                     std::move(lowering.summary),
                     std::move(digest),
                     family,
                     std::move(lowering.templates),
                     plan.line};
  return variant;
}

}  // namespace

Variants make_variants(const OpDefinition& op, const Plan& plan,
                       const std::optional<Target>& target) {
  Variants variants{make_variant(op, plan, target, {}), {}};
  if (variants.general.program && plan.can_specialize) {
    variants.specialized = make_variant(op, plan, target, variants.general.program->digest);
  }
  return variants;
}

Entry make_entry(const OpDefinition& op, const Guard& guard, const Recipe& recipe) {
  return {.op = op.name(),
          .key = key_of(guard),
          .guard = to_string(guard),
          .target = std::string(meta_target),
          .source = op.source_digest(),
          .revision = op.revision(),
          .recipe = to_json(recipe)};
}

void attach(Entry& entry, const Artifact& artifact) {
  entry.target = artifact.target;
  entry.compiler = artifact.compiler;
  entry.artifact = artifact.key;
}

const std::string& prelude_digest() {
  static const Immortal digest([] {
    Hasher hasher;
    for (const EmbeddedFile& file : embedded_files()) {
      if (!file.path.starts_with("ops/")) hasher.add(file.path).add(file.content);
    }
    return hasher.digest();
  }());
  return digest.value;
}

}  // namespace kernary
