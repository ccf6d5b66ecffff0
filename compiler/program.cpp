#include "compiler/program.h"

#include "cache/hash.h"
#include "cache/immortal.h"
#include "cache/kernel_abi.h"
#include "cache/notation.h"
#include "compiler/embedded.h"
#include "compiler/lowering.h"

namespace kernary {
namespace {

Variant make_variant(const OpDefinition& op, const Declaration& overload, const Plan& plan,
                     const std::optional<Target>& target, const std::string& family) {
  Variant variant{{.outputs = {plan.result}, .errors = overload.errors, .in_place = true}, {}};
  if (!target) return variant;
  Lowering lowering = plan.device == DeviceType::cuda
                          ? lower_for_cuda(overload, plan)
                          : lower_for_cpu(overload, plan, !family.empty());
  if (plan.count() != 0) variant.recipe.launches = std::move(lowering.launches);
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
                     family};
  return variant;
}

}  // namespace

Variants make_variants(const OpDefinition& op, const Declaration& overload, const Plan& plan,
                       const std::optional<Target>& target) {
  Variants variants{make_variant(op, overload, plan, target, {}), {}};
  if (variants.general.program && has_short_rows(plan)) {
    variants.specialized =
        make_variant(op, overload, plan, target, variants.general.program->digest);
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
