#pragma once

#include "compiler/forms/forms.h"
#include "compiler/loop_nest.h"

namespace kernary {

/// The loops of a reduction or a row op. A row is all that goes into one result.
struct RowNest {
  /// If neighbouring lanes take one row's elements: the row's loops, then the others. If they take
  /// neighbouring rows: one of the others, the row's, and the rest.
  LoopNest nest;
  bool is_across_rows = false;
  std::size_t row_loops = 1;
  std::vector<Product> index_strides;  ///< Of an element's row-major place in its row.
  Product length;
  Product rows;

  [[nodiscard]] std::size_t first_row_loop() const { return is_across_rows ? 1 : 0; }
};

Lowering lower_along(const Declaration& declaration, const RowNest& rows);

}  // namespace kernary
