#pragma once

#include "compiler/plan/plan.h"

namespace kernary {

/// Puts the dimensions of a reduction's row in memory order. They must be given last first.
///
/// The order decides the result's bits, so it must be the same under every guard that matches a
/// call. A dimension's key is its largest stride among the inputs, or 1 if that is 0, and equal
/// keys stay as they are given. If the guard leaves the order open, the recipe sorts for each call.
void sort_by_strides(RowNest& rows, Order& dims, DerivedSizes& derived);

}  // namespace kernary
