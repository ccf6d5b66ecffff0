#include <algorithm>
#include <utility>

#include "compiler/schedule/choice.h"

namespace kernary {
namespace {

Schedule gpu_elementwise_schedule(LoopNest nest, bool may_tile) {
  constexpr std::int64_t side = 32;
  const std::int64_t lanes = cuda_lanes(std::as_const(nest).tensors());
  // Lanes that no wide access can fill would only repeat work, and spread a warp's accesses.
  const bool fills_lanes = nest.outputs.front().strides[0] == 1 &&
                           (nest.sizes.size() == 1 || !is_below(nest.sizes[0], lanes));
  // A tile would be mostly idle threads if either of its dimensions were short.
  if (may_tile && bring_transposed_loop_inward(nest) && !is_below(nest.sizes[0], side / 2) &&
      !is_below(nest.sizes[1], side / 2)) {
    return {.loop = Schedule::Loop::tiles, .width = side, .height = side};
  }
  return {.loop = Schedule::Loop::rows, .lanes = fills_lanes ? lanes : 1};
}

Schedule gpu_row_schedule(const Declaration& declaration, const RowNest& rows) {
  const std::int64_t lanes = cuda_row_lanes(declaration, rows);
  const Product& neighbours = rows.nest.sizes[rows.row_loops];
  if (is_below(neighbours, fewest_rows_for_lanes) || !are_rows_neighbours(rows)) {
    Schedule schedule{.loop = Schedule::Loop::row_by_row, .lanes = lanes};
    const auto fits = [&](std::int64_t threads) {
      return is_below(rows.length, (threads * usual_steps * lanes) + 1);
    };
    if (declaration.form == Declaration::Form::row && rows.row_loops == 1 &&
        (fits(largest_block) || !rows.length.is_number())) {
      schedule.width = fits(block_threads) ? block_threads : largest_block;
      schedule.unroll = usual_steps;
    }
    return schedule;
  }
  // Each lane has a stack of states, and more of them would not fit in registers.
  constexpr std::int64_t most_lanes = 4;
  const bool is_dense = rows.lead().strides[rows.row_loops] == 1;
  return {.loop = Schedule::Loop::across_rows, .lanes = is_dense ? std::min(lanes, most_lanes) : 1};
}

}  // namespace

std::int64_t cuda_lanes(std::span<const LoopNest::Tensor* const> tensors) {
  std::size_t widest = 1;
  for (const LoopNest::Tensor* tensor : tensors) {
    if (tensor->device == DeviceType::cuda && !tensor->is_index)
      widest = std::max(widest, size_of(tensor->stored));
  }
  return static_cast<std::int64_t>(16 / widest);
}

std::int64_t cuda_row_lanes(const Declaration& declaration, const RowNest& rows) {
  const bool is_reduction = declaration.form == Declaration::Form::reduction;
  return std::min<std::int64_t>(
      cuda_lanes(is_reduction ? rows.nest.input_tensors() : rows.nest.tensors()), 8);
}

Schedule cuda_schedule(const Plan& plan) {
  if (const auto* rows = std::get_if<RowNest>(&plan.loops)) {
    return gpu_row_schedule(*plan.declaration, *rows);
  }
  if (const auto* nest = std::get_if<LoopNest>(&plan.loops))
    return gpu_elementwise_schedule(*nest, !plan.declaration->indexed);
  return {.loop = Schedule::Loop::items, .unroll = 4};
}

}  // namespace kernary
