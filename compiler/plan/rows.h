#pragma once

#include "compiler/plan/forms.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

/// A CPU has a loop for lines of these lengths, which are only a few vectors.
inline constexpr std::int64_t short_line_lanes = 8;
inline constexpr std::int64_t longest_short_line = 128;
/// Fewer lines than this are not worth a loop of their own.
inline constexpr std::int64_t fewest_lines = 8;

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
  /// Whether there are many lines along the rows, and they are short.
  bool is_short = false;

  [[nodiscard]] std::size_t first_row_loop() const { return is_across_rows ? 1 : 0; }
};

/// Whether a reduction's rows are a few elements each, and follow one another in memory.
bool has_narrow_rows(const Declaration& declaration, const RowNest& rows);
/// Whether each input's steps along `outer` follow on from its steps along `inner`.
bool inputs_follow_on(const LoopNest& nest, std::size_t inner, std::size_t outer);

/// `specialize` builds in the length of narrow rows.
Lowering lower_along(const Declaration& declaration, const RowNest& rows, bool specialize);

}  // namespace kernary
