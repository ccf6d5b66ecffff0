#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/plan/promotion.h"
#include "compiler/schedule/choice.h"

namespace kernary {
namespace {

using Loop = Schedule::Loop;

/// What a loop's copies may take of the stack, so that it runs on a thread of 128 KB.
constexpr std::int64_t most_copied_bytes = 72 * 1024;
constexpr std::int64_t cache_line = 64;

std::int64_t bytes_of(const LoopNest::Tensor& tensor) {
  return static_cast<std::int64_t>(size_of(tensor.stored));
}

/// Whether a result is known to be too large for the caches. Non-temporal stores have code of their
/// own, which other calls would pay for in each miss and each hit.
bool outgrows_caches(const LoopNest::Tensor& output, const Product& elements) {
  // With its inputs, such a result fills the 32 MB that a server's core can expect to have.
  constexpr std::int64_t fewest_bytes = 16 << 20;
  return output.strides[0] == 1 && elements.is_number() &&
         elements.factor() >= fewest_bytes / bytes_of(output);
}

bool is_worth_streaming(const LoopNest& nest) {
  return nest.outputs.size() == 1 && outgrows_caches(nest.outputs.front(), nest.count());
}

Schedule with_non_temporal(Schedule schedule) {
  schedule.non_temporal = true;
  return schedule;
}

/// The nest must have its transposed loop inward.
Schedule tile_schedule(const LoopNest& nest, bool non_temporal) {
  std::int64_t narrowest = 16;
  std::int64_t column_bytes = 0;
  std::int64_t spare_bytes = 0;
  for (const LoopNest::Tensor* tensor : nest.input_tensors()) {
    if (!is_transposed(*tensor)) continue;
    narrowest = std::min(narrowest, bytes_of(*tensor));
    column_bytes += bytes_of(*tensor);
    spare_bytes += cache_line;
  }
  // Two cache lines of each input's column, unless the copies would then crowd the cache or stack.
  // Memory has to be read in longer pieces than that.
  const std::int64_t scale = non_temporal ? 4 : 1;
  std::int64_t height = scale * 2 * cache_line / narrowest;
  std::int64_t width = 128;
  while (height > 1 && (width * height * column_bytes > scale * 16384 ||
                        height * ((width * column_bytes) + spare_bytes) > most_copied_bytes)) {
    (width > 2 * height ? width : height) /= 2;
  }
  return {.loop = Loop::tiles, .width = width, .height = height, .non_temporal = non_temporal};
}

std::optional<Schedule> short_rows_schedule(const LoopNest& nest) {
  constexpr std::int64_t longest_row = 16;
  constexpr std::int64_t fewest_rows = 32;
  constexpr std::int64_t block_elements = 512;
  if (nest.sizes.size() < 2 || !is_below(nest.sizes[0], longest_row + 1) ||
      is_below(nest.count(1), fewest_rows)) {
    return std::nullopt;
  }
  const bool are_outputs_flat = std::ranges::all_of(nest.outputs, [&](const auto& output) {
    return output.strides[0] == 1 && output.strides[1] == nest.sizes[0];
  });
  std::int64_t copied_bytes = 0;
  for (const LoopNest::Tensor* tensor : nest.tensors()) {
    copied_bytes += block_elements * bytes_of(*tensor);
  }
  if (copied_bytes > most_copied_bytes || (nest.outputs.size() > 1 && !are_outputs_flat)) {
    return std::nullopt;
  }
  // A block is whole vectors and cache lines.
  const std::int64_t width = nest.sizes[0].factor();
  return Schedule{.loop = Loop::short_rows,
                  .width = width,
                  .height = block_elements / width / 32 * 32,
                  .non_temporal = are_outputs_flat && is_worth_streaming(nest)};
}

std::vector<Schedule> elementwise_schedules(LoopNest nest) {
  std::vector<Schedule> ranked;
  if (const auto short_rows = short_rows_schedule(nest)) ranked.push_back(*short_rows);
  // A tile of fewer rows would be transposed an element at a time.
  constexpr std::int64_t fewest_rows = 4;
  const bool is_tiled = bring_transposed_loop_inward(nest) && !is_below(nest.sizes[1], fewest_rows);
  const Schedule general = is_tiled ? tile_schedule(nest, false) : Schedule{Loop::rows};
  if (is_worth_streaming(nest)) {
    ranked.push_back(is_tiled ? tile_schedule(nest, true) : with_non_temporal(general));
  }
  ranked.push_back(general);
  return ranked;
}

std::vector<Schedule> foreach_schedules(const Declaration& declaration, const ForeachItems& items) {
  const Schedule general{Loop::items};
  const LoopNest::Tensor* dense = nullptr;
  std::vector<Expr> counts;
  for (const ForeachItem& item : items) {
    if (!item.nest.count().is_number() || item.nest.outputs.front().strides[0] != 1) continue;
    dense = &item.nest.outputs.front();
    counts.emplace_back(item.nest.count());
  }
  if (!declaration.has_result() || dense == nullptr ||
      !outgrows_caches(*dense, sum_of(counts).number())) {
    return {general};
  }
  return {with_non_temporal(general), general};
}

class RowScheduler {
 public:
  RowScheduler(const Declaration& declaration, const RowNest& rows)
      : rows_(rows),
        nest_(rows.nest),
        neighbours_(nest_.sizes[rows.row_loops]),
        is_reduction_(declaration.form == Declaration::Form::reduction),
        is_plain_reduction_(is_reduction_ && !declaration.indexed && rows.row_loops == 1) {}

  [[nodiscard]] std::vector<Schedule> ranked() const {
    if (has_interleaved_rows())
      return {{.loop = Loop::interleaved_rows, .width = most_interleaved}};
    if (goes_across()) {
      if (!has_narrow_rows()) return {across()};
      return {{.loop = Loop::narrow_rows, .width = rows_.length.factor()}, across()};
    }
    const Schedule general = row_by_row();
    if (!is_reduction_ && is_worth_streaming(nest_)) return {with_non_temporal(general), general};
    if (general.longest != longest_short_row || is_below(rows_.rows, many_rows)) return {general};
    const std::int64_t length = rows_.length.factor();
    return {{.loop = Loop::row_by_row, .shortest = length, .longest = length}, general};
  }

 private:
  static constexpr std::int64_t most_interleaved = 64;
  /// Enough to be worth a kernel with their length built in.
  static constexpr std::int64_t many_rows = 1024;
  /// Rows of these lengths are only a few vectors, and have a loop with little to set up.
  static constexpr std::int64_t shortest_short_row = 8;
  static constexpr std::int64_t longest_short_row = 128;

  /// Whether each input's steps along `outer` follow on from its steps along `inner`.
  [[nodiscard]] bool inputs_follow_on(std::size_t inner, std::size_t outer) const {
    return std::ranges::all_of(nest_.input_tensors(), [&](const LoopNest::Tensor* tensor) {
      return tensor->strides[outer] == tensor->strides[inner] * nest_.sizes[inner];
    });
  }

  [[nodiscard]] bool has_interleaved_rows() const {
    return is_plain_reduction_ && is_below(neighbours_, most_interleaved + 1) &&
           !is_below(neighbours_, 2) && inputs_follow_on(1, 0);
  }

  [[nodiscard]] bool goes_across() const {
    if (is_below(neighbours_, fewest_rows_for_lanes)) return false;
    return is_below(nest_.sizes[0], shortest_short_row) || are_rows_neighbours(rows_);
  }

  [[nodiscard]] bool has_narrow_rows() const {
    const auto is_dense = [](const LoopNest::Tensor* tensor) { return tensor->strides[0] == 1; };
    return is_plain_reduction_ && nest_.sizes.size() == 2 && !is_below(rows_.length, 2) &&
           is_below(rows_.length, shortest_short_row) && !is_below(rows_.rows, many_rows) &&
           std::ranges::all_of(nest_.input_tensors(), is_dense) && inputs_follow_on(0, 1);
  }

  [[nodiscard]] Schedule across() const {
    if (is_reduction_) return {.loop = Loop::across_rows, .width = 1024};
    // A row op has every lane of these rows on the stack, and a short row has fewer lanes.
    const std::int64_t width = kind_of(nest_.computed) == Kind::complex ? 64 : 128;
    if (!is_below(rows_.length, longest_short_row + 1)) {
      return {.loop = Loop::across_rows, .width = width};
    }
    return {.loop = Loop::across_rows, .width = 2 * width, .longest = longest_short_row};
  }

  [[nodiscard]] Schedule row_by_row() const {
    constexpr std::int64_t longest_plain_row = 8192;
    Schedule schedule{Loop::row_by_row};
    // A few short rows gain nothing from a kernel of their own.
    const bool is_few = is_reduction_ && is_below(rows_.rows, fewest_rows_for_lanes);
    if (is_few || is_below(rows_.length, shortest_short_row) ||
        !is_below(rows_.length, longest_plain_row + 1)) {
      return schedule;
    }
    const bool is_short = is_below(rows_.length, longest_short_row + 1);
    schedule.shortest = is_short ? shortest_short_row : longest_short_row + 1;
    schedule.longest = is_short ? longest_short_row : longest_plain_row;
    return schedule;
  }

  const RowNest& rows_;
  const LoopNest& nest_;
  const Product& neighbours_;  ///< The size of the innermost loop over rows.
  bool is_reduction_;
  bool is_plain_reduction_;
};

}  // namespace

std::vector<Schedule> cpu_schedules(const Plan& plan) {
  if (const auto* rows = std::get_if<RowNest>(&plan.loops)) {
    return RowScheduler(*plan.declaration, *rows).ranked();
  }
  if (const auto* items = std::get_if<ForeachItems>(&plan.loops)) {
    return foreach_schedules(*plan.declaration, *items);
  }
  if (plan.declaration->indexed) return {{Loop::rows}};
  return elementwise_schedules(std::get<LoopNest>(plan.loops));
}

}  // namespace kernary
