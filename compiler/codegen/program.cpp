#include "compiler/codegen/program.h"

#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/guard/notation.h"
#include "cache/recipe/kernel_abi.h"
#include "compiler/frontend/embedded.h"

namespace kernary {
namespace {

Variant make_variant(const OpDefinition& op, const Plan& plan, const std::optional<Target>& target,
                     const std::string& family) {
  Variant variant{.recipe = plan.recipe, .rank = family.empty() ? 0 : 1};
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
  variant.programs = {{op.name(), *target, std::move(lowering.source), op.sources(),
                       std::move(lowering.summary), std::move(digest), family,
                       std::move(lowering.templates), plan.line}};
  return variant;
}

}  // namespace

std::vector<Variant> make_variants(const OpDefinition& op, const Plan& plan,
                                   const std::optional<Target>& target) {
  std::vector<Variant> variants = {make_variant(op, plan, target, {})};
  if (target && plan.can_specialize) {
    variants.insert(variants.begin(),
                    make_variant(op, plan, target, variants.back().programs.front().digest));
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
      if (file.path.starts_with("prelude/") || file.path.starts_with("loops/")) {
        hasher.add(file.path).add(file.content);
      }
    }
    return hasher.digest();
  }());
  return digest.value;
}

}  // namespace kernary
