#pragma once

#include <vector>

#include "compiler/plan/loop_nest.h"

namespace kernary {

/// The elementwise call that a foreach op makes for one index of its lists.
struct ForeachItem {
  LoopNest nest;
  Expr offset;  ///< In elements, of its part of a joined result.
  /// A joined result has this many rows, which each take `row_elements` of this item. Else 1.
  Product rows;
  Product row_elements;
};

using ForeachItems = std::vector<ForeachItem>;

}  // namespace kernary
