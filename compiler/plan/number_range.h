#pragma once

#include "cache/guard/value.h"
#include "cache/recipe/recipe.h"

namespace kernary {

/// Has each call refuse a number that PyTorch would not convert to this dtype.
void limit_to(Recipe::Operand& operand, DType dtype);

/// Throws if a number that the guard gives is outside the operand's range.
void check_range(const Recipe::Operand& operand, const Number& number);

}  // namespace kernary
