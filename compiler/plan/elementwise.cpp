#include "compiler/plan/forms.h"
#include "compiler/plan/operands.h"

namespace kernary {

Plan plan_elementwise(const Declaration& declaration, const Guard& guard) {
  Operands operands(declaration, guard);
  LoopNest& nest = operands.nest;
  Plan plan{.device = nest.device, .recipe = {.in_place = true}};
  plan.recipe.outputs = operands.write_results(nest.sizes, operands.order_like_inputs());
  simplify_loops(nest);
  plan.loops = std::move(nest);
  return plan;
}

}  // namespace kernary
