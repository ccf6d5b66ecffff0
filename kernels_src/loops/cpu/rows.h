// The general elementwise loop: vector code along each row. A unit of work is one element.
#pragma once

#include "operands.h"

namespace kernary::detail {

template <int rank, class Body, class... Operands>
void rows(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  Odometer<rank> at = odometer<rank>(sizes);
  at.seek(begin);
  if constexpr (rank == 1) {
    run_line(end - begin, body, operands.line(at)...);
  } else {
    while (begin < end) {
      // Whole rows along dimension 1, or part of one.
      const i64 count = min(at.sizes[0] - at.index[0], end - begin);
      const i64 lines = count == at.sizes[0] ? at.sizes[1] - at.index[1] : 1;
      i64 line = 0;
#pragma clang loop unroll(disable)
      do {
        run_line(count, body, operands.line(at.below(line))...);
        begin += count;
      } while (++line < lines && begin + count <= end);
      at.index[0] = 0;
      at.index[1] += line - 1;
      at.template advance<1>();
    }
  }
}

}  // namespace kernary::detail
