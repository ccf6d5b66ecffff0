// The loop of a foreach op. A unit of work is one element, of all the items laid end to end.
//
// If the items are joined side by side, they take turns in bands of rows, so that the result is
// written in order.
#pragma once

#include "rows.h"

namespace kernary::detail {

/// The items' operands follow the shared ones. Their integers follow the number of rows, and the
/// elements that all the items have in one. An item's first integer is its share of those.
template <int shared_operands, int item_operands, int item_integers, class Operand, class Run>
void each_item(const Operand* operands, const i64* integers, i64 begin, i64 end, Run run) {
  constexpr i64 band_elements = 1024;
  const i64 width = max(integers[1], i64{1});
  const i64 band = max(band_elements / width, i64{1});
  i64 row = begin / (band * width) * band;
  for (i64 done = row * width; done < end; row += band) {
    const i64 rows = min(band, integers[0] - row);
    const i64 band_end = min(done + rows * width, end);
    for (i64 item = 0; done < band_end; ++item) {
      const i64* own = integers + 2 + item * item_integers;
      const i64 first = max(begin - done, i64{0});
      const i64 last = min(end - done, rows * own[0]);
      if (first < last) {
        run(operands + shared_operands + item * item_operands, own, row * own[0] + first,
            row * own[0] + last);
      }
      done += rows * own[0];
    }
  }
}

}  // namespace kernary::detail
