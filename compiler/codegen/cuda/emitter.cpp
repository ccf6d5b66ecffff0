// Prints calls of the templates in kernels_src/loops/cuda/, and the grids that run them.

#include "compiler/codegen/emitter.h"

#include <algorithm>
#include <bit>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/item_group.h"
#include "compiler/codegen/row_kernels.h"
#include "compiler/plan/promotion.h"
#include "compiler/schedule/choice.h"

namespace kernary {
namespace {

constexpr std::int64_t warp_threads = 32;

/// 1 if every index and offset fits in 32 bits, with room for a block's spare threads.
Expr fits_32_bits(const LoopNest& nest) {
  Expr farthest(nest.count());
  for (const LoopNest::Tensor* tensor : nest.tensors()) {
    Expr reach = 0;
    for (std::size_t dim = 0; dim < nest.sizes.size(); ++dim) {
      const Expr stride(tensor->strides[dim]);
      reach = reach + ((Expr(nest.sizes[dim]) - 1) * max(stride, stride * -1));
    }
    farthest = max(farthest, reach);
  }
  return is_less(farthest, INT32_MAX - (16 * block_threads));
}

class CudaElementwise {
 public:
  CudaElementwise(const Declaration& declaration, LoopNest nest, const Schedule& schedule)
      : declaration_(declaration),
        nest_(std::move(nest)),
        schedule_(schedule),
        is_tiled_(schedule.loop == Schedule::Loop::tiles) {
    if (is_tiled_) bring_transposed_loop_inward(nest_);
    lay_out_grid();
    operands_ = ",\n      " + writer_.outputs(nest_);
    operands_ +=
        writer_.inputs(nest_, [&](const LoopNest::Tensor& each) { return write_input(each); });
    report_ = writer_.report(declaration);
  }

  /// With symbols there are two functions, and each call launches the one that suits its sizes.
  Lowering result() && {
    const Expr narrow = fits_32_bits(nest_);
    Lowering lowering{.source = cpp_text::body(declaration_, nest_),
                      .summary = cpp_text::summary(declaration_, nest_)};
    if (narrow != 0) add_function(lowering, "i32", narrow);
    if (narrow != 1) add_function(lowering, "i64", is_less(narrow, 1));
    return lowering;
  }

 private:
  void lay_out_grid() {
    const std::int64_t side = schedule_.width;
    std::vector<Expr> counts(nest_.sizes.begin(), nest_.sizes.end());
    counts[0] = ceil_divide(counts[0], is_tiled_ ? side : schedule_.lanes);
    if (is_tiled_) counts[1] = ceil_divide(counts[1], side);
    Expr units = 1;
    for (const Expr& count : counts) units = units * count;

    Recipe::Launch& launch = writer_.launch;
    if (is_tiled_) {
      launch.integers = {Expr(nest_.sizes[0]), Expr(nest_.sizes[1])};
      launch.geometry = Recipe::Grid{{units, 1, 1}, {side, block_threads / side, 1}, 0};
    } else {
      launch.integers = {units, Expr(nest_.sizes[0])};
      launch.geometry =
          Recipe::Grid{{ceil_divide(units, block_threads), 1, 1}, {block_threads, 1, 1}, 0};
    }
    counts.pop_back();
    writer_.divisors(counts);
  }

  std::string write_input(const LoopNest::Tensor& tensor) {
    // The tiles must fit the shared memory that needs no opting in.
    constexpr std::int64_t most_shared_bytes = 48 * 1024;
    const std::int64_t side = schedule_.width;
    const std::int64_t bytes =
        side * (side + 1) * static_cast<std::int64_t>(size_of(tensor.stored));
    if (!is_tiled_ || !is_transposed(tensor) || shared_bytes_ + bytes > most_shared_bytes) {
      return writer_.tensor(tensor);
    }
    shared_bytes_ += bytes;
    return fmt::format("Transposed<{}, {}, {}>{{{}}}", cpp_text::element(tensor), side,
                       shared_bytes_, writer_.tensor(tensor, "Step::transposed"));
  }

  void add_function(Lowering& lowering, std::string_view index, Expr condition) {
    const std::size_t rank = nest_.sizes.size();
    const std::string loop =
        is_tiled_ ? fmt::format("tiles<{}, {}>(TileShape<{}, {}>()", index, rank, schedule_.width,
                                block_threads / schedule_.width)
                  : fmt::format("rows<{}, {}>(thread_number<{}>()", rank, schedule_.lanes, index);
    lowering.source += writer_.kernel(
        fmt::format("kernary_{}_{}", declaration_.name, index),
        fmt::format("  {}, integers, Body<0>{{status}}{});\n{}", loop, operands_, report_));
    lowering.launches.emplace_back(writer_.launch).condition = std::move(condition);
  }

  const Declaration& declaration_;
  LoopNest nest_;
  const Schedule& schedule_;
  bool is_tiled_;
  std::int64_t shared_bytes_ = 0;
  LaunchWriter writer_{DeviceType::cuda};
  std::string operands_;
  std::string report_;
};

Lowering emit_cuda_elementwise(const Declaration& declaration, LoopNest nest,
                               const Schedule& schedule) {
  return CudaElementwise(declaration, std::move(nest), schedule).result();
}

/// A row has one accumulator for each lane of the threads that would take it row by row. Their
/// number follows from the row's length and dtypes alone, and decides the bits of the result.
class CudaRows {
 public:
  CudaRows(const Declaration& declaration, const RowNest& planned, const Schedule& schedule)
      : kernels_(declaration, planned, schedule),
        rows_(kernels_.rows()),
        schedule_(schedule),
        lanes_(schedule.lanes),
        row_lanes_(cuda_row_lanes(declaration, planned)),
        length_(rows_.length) {
    constexpr std::int64_t most_steps = 16;
    members_ = power_of_two_for(ceil_divide(length_, row_lanes_ * usual_steps),
                                kernels_.is_reduction() ? block_threads : largest_block);
    if (kernels_.is_reduction()) {
      parts_ = power_of_two_for(ceil_divide(length_, row_lanes_ * block_threads * most_steps),
                                most_row_parts);
    }
    accumulators_ = members_ * parts_ * row_lanes_;
  }

  Lowering result() && {
    if (!kernels_.is_reduction()) return std::move(*this).passes();
    LaunchWriter writer(DeviceType::cuda);
    const std::string rows = shape(writer, lanes_, lay_out(writer));
    kernels_.add_main(writer,
                      fmt::format("reduce({}, {}", rows, RowKernels::split(writer, parts_)));
    add_join();
    return std::move(kernels_).finish("cuda");
  }

 private:
  /// Enough for a body with three reductions, or two and a scan.
  static constexpr std::int64_t chunk_launches = 4;
  static constexpr std::int64_t most_row_parts = 1024;
  /// Across rows, a reduction has more parts, within a grid's limit on y.
  static constexpr std::int64_t most_parts = 32768;

  static int log2_of(std::int64_t power) {
    return std::countr_zero(static_cast<std::uint64_t>(power));
  }

  /// With a symbolic length there are several functions, and each call launches the one for its
  /// own.
  Lowering passes() && {
    // One block takes less time for a shorter row than the launches for its chunks would.
    constexpr std::int64_t longest_whole_row = 65536;
    const Expr is_chunked = is_less(longest_whole_row, length_);
    Expr is_held = 0;
    if (schedule_.unroll != 0) is_held = is_less(length_, (schedule_.unroll * accumulators_) + 1);
    const std::int64_t threads = kernels_.is_across() ? block_threads : largest_block;
    // A thread of the largest block has only 64 registers.
    add_whole_rows(is_held, schedule_.unroll,
                   {"_held", schedule_.width, schedule_.width == largest_block ? 1 : 3});
    add_whole_rows(is_less(is_held + is_chunked, 1), 0, {"", threads});
    if (is_chunked == 0) return std::move(kernels_).finish("cuda");

    // A block combines the totals of all the chunks, so their number is bounded.
    constexpr std::int64_t most_chunks = 256;
    const Expr chunk_length =
        accumulators_ * max(ceil_divide(length_, accumulators_ * most_chunks), 2);
    parts_ = ceil_divide(length_, chunk_length);
    LaunchWriter writer(DeviceType::cuda);
    writer.launch.condition = is_chunked;
    const Expr groups = lay_out(writer);
    std::string start = start_of_passes(writer, 0, groups);
    start += fmt::format("ChunkedRows<{}>{{{}", chunk_launches, RowKernels::split(writer, parts_));
    start += ", " + writer.integer(chunk_length);
    const std::size_t launch_number = writer.launch.integers.size();
    kernels_.add_main(writer, fmt::format("{}, {}}}", start, writer.integer(0)),
                      {"_chunked", threads});

    Lowering lowering = std::move(kernels_).finish("cuda");
    for (std::int64_t i = 1; i < chunk_launches; ++i) {
      lowering.launches.push_back(lowering.launches.back());
      lowering.launches.back().integers[launch_number] = i;
    }
    constexpr std::int64_t chunk_totals = 9;
    constexpr std::int64_t widest_total = 16;
    lowering.source += cpp_text::agreed("chunk_totals", chunk_totals);
    lowering.workspace_bytes =
        is_chunked * groups * parts_ * (lanes_ * chunk_totals * widest_total);
    return lowering;
  }

  void add_whole_rows(const Expr& condition, std::int64_t steps,
                      const RowKernels::Flavour& flavour) {
    if (condition == 0) return;
    LaunchWriter writer(DeviceType::cuda);
    writer.launch.condition = condition;
    kernels_.add_main(writer, start_of_passes(writer, steps, lay_out(writer)) + "WholeRows()",
                      flavour);
  }

  std::string start_of_passes(LaunchWriter& writer, std::int64_t steps, const Expr& groups) const {
    return fmt::format("passes<{}, {}, {}>({}, ", to_string(widened(rows_.nest.computed)),
                       row_lanes_, steps, shape(writer, lanes_, groups));
  }

  /// Sets the launch's grid, and returns the number of thread groups.
  Expr lay_out(LaunchWriter& writer) {
    return kernels_.is_across() ? lay_out_across(writer) : lay_out_row_by_row(writer);
  }

  Expr lay_out_row_by_row(LaunchWriter& writer) const {
    const Expr rows(rows_.rows);
    const Expr groups_in_block = ceil_divide(block_threads, members_);
    writer.launch.geometry = Recipe::Grid{
        {ceil_divide(rows, groups_in_block), parts_, 1}, {members_, groups_in_block, 1}, 0};
    return rows;
  }

  /// A warp takes neighbouring rows first.
  Expr lay_out_across(LaunchWriter& writer) {
    const Expr groups =
        ceil_divide(Expr(rows_.nest.sizes[0]), lanes_) * kernels_.rows_outside_loop_0();
    // A scan needs the same trees of threads as it has row by row.
    const std::int64_t fewest = kernels_.is_reduction() ? 8 : warp_threads;
    const Expr spare = ceil_divide(block_threads, power_of_two_for(groups, block_threads));
    const Expr members = min(max(spare, fewest), members_);
    const Expr groups_in_block = ceil_divide(block_threads, members);
    const std::int64_t most_accumulators =
        row_lanes_ * (kernels_.is_reduction() ? block_threads * most_row_parts : largest_block);
    if (kernels_.is_reduction()) {
      // The stack of accumulators must fit in registers, so other blocks take the rest.
      const std::int64_t most_own = std::max(most_accumulators / (fewest * most_parts), row_lanes_);
      parts_ = ceil_divide(accumulators_, members * most_own);
      depth_ = std::max(log2_of(most_own), 1);
    } else {
      depth_ = log2_of(most_accumulators / fewest);
    }
    writer.launch.geometry = Recipe::Grid{
        {ceil_divide(groups, groups_in_block), parts_, 1}, {groups_in_block, members, 1}, 0};
    return groups;
  }

  std::string shape(LaunchWriter& writer, std::int64_t lanes, const Expr& groups) const {
    std::vector<Expr> counts = kernels_.loop_sizes();
    if (kernels_.is_across()) counts[0] = ceil_divide(counts[0], lanes);
    const std::string integers =
        writer.integers(std::vector{groups, accumulators_, length_, Expr(rows_.nest.sizes[0])});
    writer.divisors(counts);
    return fmt::format("Rows<{}, {}, {}, {}, {}>{{{}}}", counts.size(), rows_.row_loops,
                       kernels_.is_across(), lanes, depth_, integers);
  }

  void add_join() {
    LaunchWriter writer(DeviceType::cuda);
    const Expr rows(rows_.rows);
    const Expr members = min(parts_, block_threads);
    const Expr rows_in_block = ceil_divide(block_threads, members);
    writer.launch.geometry =
        Recipe::Grid{{ceil_divide(rows, rows_in_block), 1, 1}, {members, rows_in_block, 1}, 0};
    const std::string layout = shape(writer, 1, rows);
    const int depth = log2_of((kernels_.is_across() ? most_parts : most_row_parts) / block_threads);
    kernels_.add_join(
        writer,
        fmt::format("join_parts<{}>({}, {}", depth, layout, RowKernels::split(writer, parts_)),
        parts_);
  }

  RowKernels kernels_;
  const RowNest& rows_;
  const Schedule& schedule_;
  std::int64_t lanes_;
  std::int64_t row_lanes_;
  Expr length_;
  Expr members_;  ///< Of a thread group that goes row by row.
  Expr parts_ = 1;
  Expr accumulators_;
  int depth_ = 0;
};

Lowering emit_cuda_rows(const Declaration& declaration, const RowNest& rows,
                        const Schedule& schedule) {
  return CudaRows(declaration, rows, schedule).result();
}

/// One function, and as many launches of it as the limit on parameters calls for.
class CudaGroup {
 public:
  CudaGroup(const Schedule& schedule, ItemGroup& group)
      : group_(group),
        lanes_(group.is_dense() ? cuda_lanes(group.model().tensors()) : 1),
        unroll_(schedule.unroll) {
    shared_.fixed_words = Recipe::Grid::most_words;
    shared_.operand({Recipe::Operand::Source::constant});  // How many operands there are.
    group.share_numbers(shared_);
  }

  void add_to(const Declaration& declaration, Lowering& lowering) && {
    const std::string report = shared_.report(declaration);
    LaunchWriter sample(DeviceType::cuda, "item_");
    const std::string loop = write_item(sample, group_.items().front(), 0);
    const std::size_t shared_operands = shared_.launch.operands.size();
    const std::size_t operands = sample.launch.operands.size();
    const std::size_t integers = sample.launch.integers.size();
    lowering.source += shared_.kernel(
        group_.function_name(),
        fmt::format(
            "  each_item<{}, {}, {}, {}>(operands, integers, [&](const auto* item_operands, "
            "const i64* item_integers, i64 unit) {{\n    {};\n  }});\n{}",
            shared_operands, operands, integers, unroll_, loop, report));

    std::vector<const ForeachItem*> with_work;
    for (const ForeachItem& item : group_.items()) {
      if (item.nest.count() != 0) with_work.push_back(&item);
    }
    const std::size_t at_once = std::max<std::size_t>(
        (Recipe::Grid::most_words - shared_operands) / (operands + integers), 1);
    for (std::span rest(with_work); !rest.empty();) {
      const std::size_t count = std::min(at_once, rest.size());
      lowering.launches.push_back(launch_of(rest.first(count)));
      rest = rest.subspan(count);
    }
  }

 private:
  [[nodiscard]] Expr runs_of(const LoopNest& nest) const {
    return ceil_divide(Expr(nest.sizes[0]), lanes_) * Expr(nest.count(1));
  }

  /// Returns the call of the loop template, which is the same for every item.
  std::string write_item(LaunchWriter& writer, const ForeachItem& item, Expr first_block) const {
    const LoopNest& nest = item.nest;
    writer.integer(std::move(first_block));
    const std::string shape = writer.integers(std::vector{runs_of(nest), Expr(nest.sizes[0])});
    std::vector<Expr> counts(nest.sizes.begin(), nest.sizes.end() - 1);
    if (!counts.empty()) counts[0] = ceil_divide(counts[0], lanes_);
    writer.divisors(counts);
    return fmt::format("rows_in_steps<{}, {}, {}>(unit, {}, {})", nest.sizes.size(), lanes_,
                       unroll_, shape, group_.arguments(writer, item, false));
  }

  [[nodiscard]] Recipe::Launch launch_of(std::span<const ForeachItem* const> items) const {
    Recipe::Launch launch = shared_.launch;
    std::vector<Expr> blocks;
    for (const ForeachItem* item : items) {
      LaunchWriter writer(DeviceType::cuda);
      write_item(writer, *item, sum_of(blocks));
      append_item(launch, std::move(writer.launch));
      blocks.push_back(ceil_divide(runs_of(item->nest), block_threads * unroll_));
    }
    launch.operands.front().index = std::ssize(launch.operands);
    launch.geometry = Recipe::Grid{{sum_of(blocks), 1, 1}, {block_threads, 1, 1}, 0};
    return launch;
  }

  const ItemGroup& group_;
  std::int64_t lanes_;
  std::int64_t unroll_;
  LaunchWriter shared_{DeviceType::cuda};
};

Lowering emit_cuda_items(const Declaration& declaration, const ForeachItems& items,
                         const Schedule& schedule) {
  Lowering lowering = lower_groups(declaration, items, [&](ItemGroup& group, Lowering& all) {
    CudaGroup(schedule, group).add_to(declaration, all);
  });
  lowering.templates = "loops/cuda/lists.h";
  return lowering;
}

}  // namespace

const Emitter cuda_emitter = {emit_cuda_elementwise, emit_cuda_rows, emit_cuda_items};

}  // namespace kernary
