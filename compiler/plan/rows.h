#pragma once

#include <vector>

#include "compiler/plan/loop_nest.h"

namespace kernary {

/// The loops of a reduction or a row op. A row is all that goes into one result.
struct RowNest {
  /// The row's loops, in the order that its elements are numbered for combining; then the loops
  /// over rows. There is at least one of each kind.
  LoopNest nest;
  std::size_t row_loops = 1;
  std::vector<Product> index_strides;  ///< Of an element's row-major place in its row.
  Product length;
  Product rows;

  /// The tensor whose layout matters most for speed: the first input that is broadcast the least.
  [[nodiscard]] const LoopNest::Tensor& lead() const;
  /// Keeps just these loops, in this order.
  void select(const Order& order);
};

}  // namespace kernary
