#include "compiler/codegen/program.h"

#include <algorithm>

#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/guard/notation.h"
#include "cache/recipe/kernel_abi.h"
#include "compiler/frontend/embedded.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/graph_plan.h"
#include "compiler/plan/general.h"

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

namespace {

Variant variant_of(const OpDefinition& op, const Plan& plan, const Target& target,
                   const Schedule& schedule, std::size_t rank) {
  Lowering lowering = emit(plan, schedule);
  Variant variant{.recipe = plan.recipe,
                  .programs = {make_program(lowering, op.name(), op.sources(), op.source_digest(),
                                            target, plan.declaration->line)},
                  .rank = static_cast<int>(rank)};
  variant.recipe.launches = std::move(lowering.launches);
  variant.recipe.workspace_bytes = std::move(lowering.workspace_bytes);
  return variant;
}

bool tests_for_bf16(const Sources& sources) {
  return std::ranges::any_of(sources.files(), [](const Sources::File& file) {
    return file.content.find("__AVX512BF16__") != std::string::npos;
  });
}

}  // namespace

Target target_for(const SourceSet& with_libraries, Target wanted) {
  const auto is_triton = [](const auto& sources) { return sources->triton() != nullptr; };
  return std::ranges::any_of(with_libraries, is_triton) ? wanted.specific() : wanted;
}

bool has_bf16_products(const OpDefinition& op, const Plan& plan) {
  if (plan.graph) {
    return std::ranges::any_of(plan.graph->nodes, [](const Node& node) {
      const auto is_bf16 = [](const Node::Access& each) {
        return each.tensor.dtype == DType::bf16;
      };
      return std::ranges::any_of(node.accesses, is_bf16) && tests_for_bf16(*node.sources);
    });
  }
  const auto* call = std::get_if<std::shared_ptr<const ShapedCall>>(&plan.loops);
  if (call == nullptr || !op.sources()) return false;
  const auto is_bf16 = [](const ShapedCall::Argument& each) {
    return !each.views.empty() && each.views.front().tensor.stored == DType::bf16;
  };
  return std::ranges::any_of((*call)->tensors, is_bf16) && tests_for_bf16(*op.sources());
}

std::vector<Variant> make_variants(const OpDefinition& op, const Plan& plan,
                                   const std::optional<Target>& target) {
  if (!target) return {{.recipe = plan.recipe}};
  if (plan.graph) return {emit_graph(plan, *target, {})};
  const std::vector<Schedule> ranked = schedules(plan, *target);
  std::vector<Variant> variants(ranked.size());
  // The general one first, since it names the family of the others.
  for (std::size_t i = ranked.size(); i-- > 0;) {
    variants[i] = variant_of(op, plan, *target, ranked[i], ranked.size() - 1 - i);
    if (ranked[i].builds_in_a_size()) {
      variants[i].programs.front().family = variants.back().programs.front().digest;
    }
  }
  return variants;
}

std::vector<Variant> tuned_variants(const OpDefinition& op, const Guard& guard, const Plan& plan,
                                    const std::optional<Target>& target, const Tuning& tuning) {
  if (target && plan.graph) return {emit_graph(plan, *target, tuning)};
  const Schedule* chosen = target ? tuning.find(*target, guard, plan) : nullptr;
  if (chosen == nullptr) return make_variants(op, plan, target);
  return {variant_of(op, plan, *target, *chosen, schedules(plan, *target).size())};
}

std::map<std::string, std::vector<Schedule>> tunable_calls(const Guard& guard, const Plan& plan,
                                                           const Target& target) {
  std::map<std::string, std::vector<Schedule>> calls;
  if (!plan.graph) return {{to_string(guard), candidate_schedules(plan, target)}};
  for (const Node& node : plan.graph->nodes) {
    const Plan own = make_plan(*node.declaration, node.call);
    std::vector<Schedule> all = candidate_schedules(own, target);
    if (all.size() == 1) continue;
    std::swap(all.front(), *std::ranges::find(all, schedule_in_graph(own, target)));
    calls.emplace(to_string(node.call), std::move(all));
  }
  return calls;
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
