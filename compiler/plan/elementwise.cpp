#include "cache/base/immortal.h"
#include "compiler/plan/forms.h"
#include "compiler/plan/operands.h"

namespace kernary {

Plan plan_elementwise(const Declaration& declaration, const Guard& guard) {
  Operands operands(declaration, guard);
  LoopNest& nest = operands.nest;
  Plan plan{.device = nest.device, .recipe = {.in_place = true}};
  plan.recipe.outputs = operands.write_results(nest.sizes, operands.order_like_inputs());
  if (declaration.indexed) {
    static const Immortal index(Parameter{.name = "index"});
    LoopNest::Tensor offsets{.source = {Recipe::Operand::Source::constant},
                             .stored = DType::i64,
                             .used = DType::i64,
                             .device = nest.device,
                             .strides = dense_strides(nest.sizes, row_major(nest.sizes.size())),
                             .is_index = true};
    nest.inputs.push_back({.value = std::move(offsets), .parameter = &index.value});
  }
  simplify_loops(nest);
  plan.loops = std::move(nest);
  return plan;
}

}  // namespace kernary
