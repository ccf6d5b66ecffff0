#pragma once

#include <span>

#include "compiler/schedule/schedule.h"

// Each backend's choice of loop, and the tests of a layout that they share.

namespace kernary {

std::vector<Schedule> cpu_schedules(const Plan& plan);
Schedule cuda_schedule(const Plan& plan);

/// False for a symbol, which is taken to be large.
inline bool is_below(const Product& size, std::int64_t limit) {
  return size.is_number() && size.factor() < limit;
}

/// Fewer neighbouring rows than this would leave most lanes idle.
inline constexpr std::int64_t fewest_rows_for_lanes = 8;

/// Whether neighbouring rows are nearer in memory than neighbouring elements of a row.
inline bool are_rows_neighbours(const RowNest& rows) {
  const std::vector<Product>& all = rows.lead().strides;
  const std::vector<Product> strides = {all[rows.row_loops], all[0]};
  return rows.length == 1 || (strides[0] != 0 && memory_order(strides).front() == 0);
}

inline constexpr std::int64_t largest_block = 1024;
/// A row gets enough threads that each takes this many steps along it, if a block has so many.
inline constexpr std::int64_t usual_steps = 4;

/// How many neighbours a CUDA thread takes, so as to move 128 bits of the widest tensor at once.
std::int64_t cuda_lanes(std::span<const LoopNest::Tensor* const> tensors);
/// The same for a thread that goes along a row. It depends only on the dtypes, since it bears on
/// the order in which the row is combined.
std::int64_t cuda_row_lanes(const Declaration& declaration, const RowNest& rows);

}  // namespace kernary
