#include "compiler/codegen/emit.h"

#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/emitter.h"
#include "compiler/plan/general.h"
#include "compiler/triton/lowering.h"

namespace kernary {
namespace {

Lowering emit_loops(const Plan& plan, const Schedule& schedule) {
  const Declaration& declaration = *plan.declaration;
  if (const auto* call = std::get_if<std::shared_ptr<const ShapedCall>>(&plan.loops)) {
    if (declaration.launches_triton()) return lower_triton(declaration, **call, schedule);
    return lower_general(declaration, **call, schedule);
  }
  const Emitter& emitter = plan.device == DeviceType::cuda ? cuda_emitter : cpu_emitter;
  if (const auto* rows = std::get_if<RowNest>(&plan.loops)) {
    return emitter.rows(declaration, *rows, schedule);
  }
  if (const auto* items = std::get_if<ForeachItems>(&plan.loops)) {
    return emitter.items(declaration, *items, schedule);
  }
  const auto& nest = std::get<LoopNest>(plan.loops);
  Lowering lowering = emitter.elementwise(declaration, nest, schedule);
  if (nest.count() == 0) lowering.launches.clear();
  return lowering;
}

}  // namespace

Lowering emit(const Plan& plan, const Schedule& schedule) {
  Lowering lowering = emit_loops(plan, schedule);
  if (!plan.declaration->launches_triton())
    lowering.source = cpp_text::program(*plan.declaration, lowering.source);
  lowering.summary += "; schedule: " + to_string(schedule);
  std::erase_if(lowering.launches,
                [](const Recipe::Launch& launch) { return launch.condition == 0; });
  Recipe parts{.workspace_bytes = std::move(lowering.workspace_bytes),
               .launches = std::move(lowering.launches)};
  plan.derived.expand(parts);
  for (const auto& constant : schedule.constants) {
    change_expressions(parts, [&](Expr& formula) {
      formula = formula.substituted([&](const std::string& name) {
        return name == tunable_symbol(constant.first) ? Expr(constant.second) : Expr::symbol(name);
      });
    });
  }
  lowering.workspace_bytes = std::move(parts.workspace_bytes);
  lowering.launches = std::move(parts.launches);
  return lowering;
}

}  // namespace kernary
