#pragma once

#include "compiler/plan.h"

namespace kernary {

/// Turns a plan's dimensions into the fewest loops that visit the output in memory order.
void simplify_loops(Plan& plan);

/// If an input is strided along loop 0 and dense along another, makes that one loop 1.
bool bring_transposed_loop_inward(Plan& plan);

/// Whether a tensor is such an input, once that is done.
bool is_transposed(const Plan::Tensor& tensor);

}  // namespace kernary
