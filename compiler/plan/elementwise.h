#pragma once

#include "compiler/plan/forms.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

/// Whether `lower_for_cpu` would gain from building the innermost size into the code.
bool has_short_rows(const LoopNest& nest);

Lowering lower_for_cpu(const Declaration& declaration, LoopNest nest, bool specialize);
Lowering lower_for_cuda(const Declaration& declaration, LoopNest nest);

}  // namespace kernary
