#pragma once

#include <optional>

#include "compiler/plan/general.h"

namespace kernary {

/// The launch that asks cuBLAS for a step's product, unless the dtype or a layout rules that out.
/// If the product is all that the op computes, it goes straight to `out`. Otherwise `call` gains
/// the scratch tensor `sums`, for the step to finish.
std::optional<Recipe::Launch> lower_product(const Step::Factors& factors, ShapedCall& call);

}  // namespace kernary
