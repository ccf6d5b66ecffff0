// Prints calls of the templates in kernels_src/loops/cpu/, and the ranges that threads share.

#include "compiler/codegen/emitter.h"

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/item_group.h"
#include "compiler/codegen/row_kernels.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

using Loop = Schedule::Loop;

/// A template, such as "rows<2>", and its units of work.
struct Instance {
  std::string name;
  Recipe::Range range;
};

Instance elementwise_instance(const LoopNest& nest, const Schedule& schedule) {
  const std::size_t rank = nest.sizes.size();
  if (schedule.loop == Loop::rows) {
    return {fmt::format("rows<{}>", rank), {Expr(nest.count()), elements_per_thread}};
  }
  const std::string arguments = fmt::format("<{}, {}, {}>", rank, schedule.width, schedule.height);
  if (schedule.loop == Loop::short_rows) {
    return {"short_rows" + arguments, {Expr(nest.count(1)), elements_per_thread / schedule.width}};
  }
  const Expr columns(nest.sizes[0]);
  const Expr rows(nest.sizes[1]);
  const Expr tiles = ceil_divide(columns, schedule.width) * ceil_divide(rows, schedule.height);
  const Expr elements = max(min(columns, schedule.width), 1) * max(min(rows, schedule.height), 1);
  return {"tiles" + arguments,
          {tiles * Expr(nest.count(2)), ceil_divide(elements_per_thread, elements)}};
}

/// The template arguments that say how a tensor moves.
std::string steps_of(const LoopNest& nest, const LoopNest::Tensor& tensor, Loop loop) {
  if (loop == Loop::tiles && is_transposed(tensor)) return "Step::transposed";
  if (loop != Loop::short_rows) return std::string(step_of(tensor.strides[0]));
  return fmt::format("{}, {}", step_of(tensor.strides[0]),
                     step_of(tensor.strides[1], nest.sizes[0]));
}

Lowering emit_cpu_elementwise(const Declaration& declaration, LoopNest nest,
                              const Schedule& schedule) {
  if (schedule.loop != Loop::short_rows) bring_transposed_loop_inward(nest);
  const Instance instance = elementwise_instance(nest, schedule);
  LaunchWriter writer(DeviceType::cpu);
  writer.launch.geometry = instance.range;
  const auto write_tensor = [&](const LoopNest::Tensor& tensor) {
    return writer.tensor(tensor, steps_of(nest, tensor, schedule.loop));
  };
  std::string statements = fmt::format("  {}({}, begin, end, Body<0>{{status}},\n      ",
                                       instance.name, writer.integers(nest.sizes));
  statements += schedule.non_temporal ? writer.streamed(nest.outputs.front())
                                      : writer.outputs(nest, write_tensor);
  statements += writer.inputs(nest, write_tensor) + ");\n";
  statements = writer.streaming(statements) + writer.report(declaration);
  const std::string kernel = writer.kernel("kernary_" + declaration.name, statements);
  return {{std::move(writer.launch)},
          cpp_text::body(declaration, nest) + kernel,
          cpp_text::summary(declaration, nest)};
}

class CpuRows {
 public:
  CpuRows(const Declaration& declaration, const RowNest& planned, const Schedule& schedule)
      : kernels_(declaration, planned, schedule),
        rows_(kernels_.rows()),
        schedule_(schedule),
        length_(rows_.length),
        rank_(rows_.nest.sizes.size()),
        lengths_(
            fmt::format("Lengths<{}, {}, {}>", schedule.shortest, schedule.longest, chunk_length)),
        units_(rows_.rows),
        unit_elements_(max(length_, 1)) {
    if (!kernels_.is_across()) return;
    const Expr columns(rows_.nest.sizes[0]);
    units_ = ceil_divide(columns, schedule.width) * kernels_.rows_outside_loop_0();
    unit_elements_ = max(length_ * min(columns, schedule.width), 1);
  }

  Lowering result() && {
    if (!kernels_.is_reduction()) {
      add_passes();
    } else if (schedule_.loop == Loop::narrow_rows) {
      writer_.launch.geometry =
          Recipe::Range{Expr(rows_.rows), ceil_divide(elements_per_thread, length_)};
      kernels_.add_main(writer_, fmt::format("reduce_narrow_rows<{}>(begin, end", schedule_.width));
    } else {
      add_reduction();
    }
    return std::move(kernels_).finish("cpu");
  }

 private:
  /// It is part of the order of accumulation, so no schedule may change it.
  static constexpr std::int64_t chunk_length = 8192;

  std::string shape(LaunchWriter& writer) const {
    const std::string sizes = writer.integers(kernels_.loop_sizes());
    return fmt::format("{}, {}", sizes, writer.integer(length_));
  }

  std::string split_shape(LaunchWriter& writer, const Expr& parts) const {
    std::string text = shape(writer);
    text += ", " + writer.integer(Expr(rows_.rows));
    return text + ", " + RowKernels::split(writer, parts);
  }

  void add_passes() {
    // Several passes make an element of a row op dearer.
    writer_.launch.geometry =
        Recipe::Range{units_, ceil_divide(elements_per_thread / 4, unit_elements_)};
    const std::string name =
        kernels_.is_across()
            ? fmt::format("pass_across_rows<{}, {}, {}", rank_, lengths_, schedule_.width)
            : fmt::format("pass_row_by_row<{}, {}, {}", rank_, rows_.row_loops, lengths_);
    kernels_.add_main(writer_,
                      fmt::format("{}, {}>({}, begin, end", name,
                                  to_string(widened(rows_.nest.computed)), shape(writer_)));
  }

  /// Into how many parts each chunk's lanes are divided, so that a few units can use many threads.
  [[nodiscard]] Expr splits(const Expr& chunks) const {
    if (schedule_.loop != Loop::across_rows) return 1;
    constexpr std::int64_t enough_units = 64;
    constexpr std::int64_t shortest_part = 256;
    constexpr std::int64_t most_splits = 8;
    const Expr wanted = min(ceil_divide(enough_units, max(units_ * chunks, 1)),
                            ceil_divide(unit_elements_, elements_per_thread));
    return power_of_two_for(min(wanted, ceil_divide(length_, shortest_part)), most_splits);
  }

  void add_reduction() {
    // The last chunk also takes what is left over.
    const Expr chunks = max(ceil_divide(length_ + 1, chunk_length) - 1, 1);
    const Expr chunk_splits = splits(chunks);
    const Expr parts = chunks * chunk_splits;
    writer_.launch.geometry =
        Recipe::Range{units_ * parts, ceil_divide(parts * elements_per_thread, unit_elements_)};
    std::string arguments = split_shape(writer_, parts);
    std::string name =
        fmt::format("reduce_row_by_row<{}, {}, {}>", rank_, rows_.row_loops, lengths_);
    if (schedule_.loop == Loop::across_rows) {
      name = fmt::format("reduce_across_rows<{}, {}, {}, {}>", rank_, rows_.row_loops, lengths_,
                         schedule_.width);
      arguments += ", " + writer_.integer(chunk_splits);
    } else if (schedule_.loop == Loop::interleaved_rows) {
      name = fmt::format("reduce_interleaved_rows<{}, {}, {}>", rank_, lengths_, schedule_.width);
    }
    kernels_.add_main(writer_, fmt::format("{}({}, begin, end", name, arguments));
    if (schedule_.longest != 0 && schedule_.longest < 2 * chunk_length) return;

    LaunchWriter joiner(DeviceType::cpu);
    joiner.launch.geometry =
        Recipe::Range{Expr(rows_.rows), ceil_divide(elements_per_thread, parts)};
    kernels_.add_join(joiner,
                      fmt::format("join_parts<{}, {}>({}, begin, end", rank_, kernels_.is_across(),
                                  split_shape(joiner, parts)),
                      parts);
  }

  RowKernels kernels_;
  const RowNest& rows_;
  const Schedule& schedule_;
  Expr length_;
  std::size_t rank_;
  std::string lengths_;
  Expr units_;  ///< Rows, or runs of neighbouring rows.
  Expr unit_elements_;
  LaunchWriter writer_{DeviceType::cpu};
};

Lowering emit_cpu_rows(const Declaration& declaration, const RowNest& rows,
                       const Schedule& schedule) {
  return CpuRows(declaration, rows, schedule).result();
}

void add_cpu_group(const Declaration& declaration, const Schedule& schedule, ItemGroup& group,
                   Lowering& lowering) {
  LaunchWriter shared(DeviceType::cpu);
  group.share_numbers(shared);
  const std::string report = shared.report(declaration);
  std::vector<Expr> lengths;
  for (const ForeachItem& item : group.items()) lengths.emplace_back(item.row_elements);
  const std::string totals =
      shared.integers(std::vector{Expr(group.items().front().rows), sum_of(lengths)});

  const auto write_item = [&](LaunchWriter& writer, const ForeachItem& item) {
    writer.integer(Expr(item.row_elements));
    const std::string sizes = writer.integers(item.nest.sizes);
    return fmt::format("    rows<{}>({}, first, last, {});\n", item.nest.sizes.size(), sizes,
                       group.arguments(writer, item, schedule.non_temporal && group.is_dense()));
  };
  LaunchWriter sample(DeviceType::cpu, "item_");
  const std::string loop = write_item(sample, group.items().front());
  lowering.source += shared.kernel(
      group.function_name(),
      fmt::format(
          "  each_item<{}, {}, {}>(operands, {}, begin, end, [&](const auto* item_operands, "
          "const i64* item_integers, i64 first, i64 last) {{\n{}  }});\n{}",
          shared.launch.operands.size(), sample.launch.operands.size(),
          sample.launch.integers.size(), totals, sample.streaming(loop), report));

  std::vector<Expr> counts;
  for (const ForeachItem& item : group.items()) {
    if (item.nest.count() == 0) continue;
    LaunchWriter writer(DeviceType::cpu);
    write_item(writer, item);
    append_item(shared.launch, std::move(writer.launch));
    counts.emplace_back(item.nest.count());
  }
  shared.launch.geometry = Recipe::Range{sum_of(counts), elements_per_thread};
  if (!counts.empty()) lowering.launches.push_back(std::move(shared.launch));
}

Lowering emit_cpu_items(const Declaration& declaration, const ForeachItems& items,
                        const Schedule& schedule) {
  Lowering lowering = lower_groups(declaration, items, [&](ItemGroup& group, Lowering& all) {
    add_cpu_group(declaration, schedule, group, all);
  });
  lowering.templates = "loops/cpu/lists.h";
  return lowering;
}

}  // namespace

const Emitter cpu_emitter = {emit_cpu_elementwise, emit_cpu_rows, emit_cpu_items};

}  // namespace kernary
