#include "compiler/plan/elementwise.h"

#include "compiler/plan/operands.h"

namespace kernary {

Plan plan_elementwise(const Declaration& declaration, const Guard& guard) {
  Operands operands(declaration, guard);
  LoopNest& nest = operands.nest;
  Plan plan{.device = nest.device, .recipe = {.in_place = true}};
  plan.recipe.outputs = {operands.write_result(nest.sizes, operands.order_like_inputs())};
  simplify_loops(nest);
  plan.can_specialize = has_short_rows(nest);
  plan.lower = [&declaration, nest = std::move(nest)](bool specialize) {
    Lowering lowering = nest.device == DeviceType::cuda
                            ? lower_for_cuda(declaration, nest)
                            : lower_for_cpu(declaration, nest, specialize);
    if (nest.count() == 0) lowering.launches.clear();
    return lowering;
  };
  return plan;
}

}  // namespace kernary
