#include <algorithm>

#include "cache/text.h"
#include "compiler/cpp_text.h"
#include "compiler/forms/along.h"
#include "compiler/launch_writer.h"
#include "compiler/promotion.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

constexpr std::int64_t most_state_bytes = 32;
constexpr std::int64_t reduced_rows_at_once = 1024;
constexpr std::int64_t passed_rows_at_once = 256;
constexpr std::int64_t most_kept_bytes = 256 * 1024;

/// The least power of two that is `count` or more, up to `most`.
Expr power_of_two_for(const Expr& count, std::int64_t most) {
  Expr power = 1;
  for (std::int64_t half = 1; half < most; half *= 2) power = power + (is_less(half, count) * half);
  return power;
}

class AlongLowering {
 public:
  AlongLowering(const Declaration& declaration, const RowNest& rows)
      : declaration_(declaration),
        rows_(rows),
        nest_(rows.nest),
        is_reduction_(declaration.form == Declaration::Form::reduction),
        is_cuda_(nest_.device == DeviceType::cuda),
        length_(rows.length),
        source_(is_reduction_ ? cpp_text::reducer(declaration, nest_)
                              : cpp_text::body(declaration, nest_)) {}

  Lowering result() && {
    LaunchWriter writer(nest_.device);
    const std::string start = is_cuda_ ? lay_out_grid(writer) : lay_out_range(writer);
    if (!is_reduction_) writer.launch.condition = is_less(0, length_);
    if (!is_cuda_) {
      source_ += cpp_text::agreed("rows_at_once",
                                  is_reduction_ ? reduced_rows_at_once : passed_rows_at_once);
      if (!is_reduction_) source_ += cpp_text::agreed("most_kept_bytes", most_kept_bytes);
    }
    add_kernel(writer, "", start, true);
    if (is_reduction_) add_joining_kernel();
    lowering_.source = cpp_text::program(declaration_, source_);
    lowering_.summary =
        cpp_text::summary(declaration_, nest_, rows_.is_across_rows ? "across rows" : "along rows");
    lowering_.templates =
        fmt::format("{}/{}.h", is_cuda_ ? "cuda" : "cpu", is_reduction_ ? "reduce" : "passes");
    return std::move(lowering_);
  }

 private:
  /// A long row is reduced in parts. Their number follows from the sizes alone, so that the result
  /// does not depend on the threads.
  std::string split(LaunchWriter& writer) const {
    if (!is_reduction_) return "";
    const std::string parts = writer.integer(parts_);
    return fmt::format(", Split{{{}, {}.pointer}}", parts, writer.operand({Source::workspace}));
  }

  /// None is 0, so that a position can be found by division. An empty row counts as one position.
  [[nodiscard]] std::vector<Expr> loop_sizes() const {
    std::vector<Expr> sizes;
    for (const Product& size : nest_.sizes) {
      const bool is_of_row = sizes.size() - rows_.first_row_loop() < rows_.row_loops;
      sizes.push_back(larger(Expr(size) * (is_of_row ? is_less(0, length_) : 1), 1));
    }
    return sizes;
  }

  [[nodiscard]] Expr rows_outside_loop_0() const { return Expr(nest_.count(1 + rows_.row_loops)); }

  std::string lay_out_range(LaunchWriter& writer) {
    const std::int64_t width = is_reduction_ ? reduced_rows_at_once : passed_rows_at_once;
    const Expr columns = rows_.is_across_rows ? Expr(nest_.sizes[0]) : 1;
    const Expr units = rows_.is_across_rows ? ceil_divide(columns, width) * rows_outside_loop_0()
                                            : Expr(rows_.rows);
    const Expr work = larger(length_ * smaller(columns, width), 1);
    constexpr std::int64_t enough_units = 64;
    constexpr std::int64_t shortest_part = 256;
    if (is_reduction_) {
      parts_ = smaller(ceil_divide(enough_units, larger(units, 1)),
                       ceil_divide(work, elements_per_thread));
      parts_ = larger(smaller(parts_, ceil_divide(length_, shortest_part)), 1);
    }
    // Several passes make an element of a row op dearer.
    const std::int64_t grain = elements_per_thread / (is_reduction_ ? 1 : 4);
    writer.launch.geometry = Recipe::Range{units * parts_, ceil_divide(parts_ * grain, work)};
    std::string arguments = std::to_string(nest_.sizes.size());
    if (!is_reduction_) {
      const std::int64_t bytes =
          size_of(widened(nest_.computed)) * (rows_.is_across_rows ? width : 1);
      const bool may_be_long = is_less(most_kept_bytes / bytes, length_) != 0;
      arguments += fmt::format(", {}, {}", to_string(widened(nest_.computed)), may_be_long);
    }
    return fmt::format("{}_{}<{}>({}begin, end", is_reduction_ ? "reduce" : "pass",
                       rows_.is_across_rows ? "across" : "along", arguments, cpu_shape(writer));
  }

  std::string cpu_shape(LaunchWriter& writer) const {
    const std::string sizes = writer.integers(loop_sizes());
    const std::string length = writer.integer(length_);
    return fmt::format("{}, {}{}, ", sizes, length, split(writer));
  }

  std::string lay_out_grid(LaunchWriter& writer) {
    std::vector<const LoopNest::Tensor*> moved = nest_.tensors();
    if (is_reduction_) moved.erase(moved.begin());
    const Product& width = nest_.sizes[0];
    std::int64_t lanes = std::min<std::int64_t>(cuda_lanes(moved), 8);
    const auto is_dense = [](const LoopNest::Tensor* tensor) { return tensor->strides[0] == 1; };
    if ((width.is_number() && width.factor() < lanes) || std::ranges::none_of(moved, is_dense))
      lanes = 1;

    const Expr runs = ceil_divide(Expr(width), lanes);
    const std::span sizes(nest_.sizes);
    const Expr steps = rows_.is_across_rows
                           ? length_
                           : runs * Expr(product_of(sizes.subspan(1, rows_.row_loops - 1)));
    const Expr units = rows_.is_across_rows ? runs * rows_outside_loop_0() : Expr(rows_.rows);
    // Each thread of a row's team takes a few steps. Across rows, a warp takes neighbours first.
    const Expr wanted = ceil_divide(steps, 4);
    const Expr side =
        rows_.is_across_rows
            ? smaller(power_of_two_for(units, block_threads),
                      ceil_divide(block_threads, power_of_two_for(wanted, is_reduction_ ? 8 : 32)))
            : power_of_two_for(wanted, is_reduction_ ? block_threads : 1024);
    const Expr other_side = ceil_divide(block_threads, side);
    const Expr blocks = ceil_divide(units, rows_.is_across_rows ? side : other_side);
    constexpr std::int64_t enough_blocks = 1024;
    if (is_reduction_) {
      const Expr& team = rows_.is_across_rows ? other_side : side;
      parts_ = larger(smaller(ceil_divide(enough_blocks + 1, larger(blocks, 1)) - 1,
                              ceil_divide(steps, team * 16)),
                      1);
    }
    writer.launch.geometry = Recipe::Grid{{blocks, parts_, 1}, {side, other_side, 1}, 0};
    return (is_reduction_ ? "reduce("
                          : fmt::format("passes<{}>(", to_string(widened(nest_.computed)))) +
           cuda_shape(writer, lanes, units, steps);
  }

  std::string cuda_shape(LaunchWriter& writer, std::int64_t lanes, const Expr& units,
                         const Expr& steps) const {
    std::vector<Expr> counts = loop_sizes();
    counts[0] = ceil_divide(counts[0], lanes);
    const std::string shape =
        writer.integers(std::vector{units, steps, length_, Expr(nest_.sizes[0])});
    writer.divisors(counts);
    return fmt::format("Rows<{}, {}, {}, {}>{{{}}}{}", nest_.sizes.size(), rows_.row_loops,
                       rows_.is_across_rows, lanes, shape, split(writer));
  }

  void add_joining_kernel() {
    LaunchWriter writer(nest_.device);
    const Expr rows(rows_.rows);
    writer.launch.condition = is_less(1, parts_);
    lowering_.workspace_bytes = is_less(1, parts_) * parts_ * rows * most_state_bytes;
    if (is_cuda_) {
      writer.launch.geometry = Recipe::Grid{
          {ceil_divide(rows, block_threads / 32), 1, 1}, {32, block_threads / 32, 1}, 0};
      return add_kernel(writer, "_join", "join_parts(" + cuda_shape(writer, 1, rows, 0), false);
    }
    writer.launch.geometry = Recipe::Range{rows, elements_per_thread / 64};
    add_kernel(writer, "_join",
               fmt::format("join_parts<{}, {}>({}begin, end", nest_.sizes.size(),
                           rows_.is_across_rows, cpu_shape(writer)),
               false);
  }

  /// `start` is a call of a template, up to the body.
  void add_kernel(LaunchWriter& writer, std::string_view suffix, std::string_view start,
                  bool reads) {
    std::string body = is_reduction_ ? "Body<0>::make(status" : "Body<0>{status}";
    LoopNest mapped = nest_;
    if (is_reduction_) {
      for (const LoopNest::Input& input : nest_.inputs) {
        const auto* number = std::get_if<LoopNest::RunTimeNumber>(&input.value);
        if (number != nullptr && !input.parameter->takes_tensors())
          body += ", " + writer.number(*number);
      }
      body += ")";
      std::erase_if(mapped.inputs,
                    [](const auto& input) { return !input.parameter->takes_tensors(); });
    }
    std::string statements =
        fmt::format("  {}, {},\n      {}", start, body, writer.tensor(nest_.output));
    if (reads) statements += writer.inputs(mapped);
    if (reads && declaration_.indexed) {
      statements += fmt::format(",\n      Indices<{}>{{{}}}", step_of(rows_.index_strides[0]),
                                writer.integers(rows_.index_strides));
    }
    statements += ");\n" + writer.report(declaration_);
    source_ += writer.kernel(fmt::format("kernary_{}{}", declaration_.name, suffix), statements,
                             is_reduction_ ? "block_threads" : "1024");
    lowering_.launches.push_back(std::move(writer.launch));
  }

  const Declaration& declaration_;
  const RowNest& rows_;
  const LoopNest& nest_;
  bool is_reduction_;
  bool is_cuda_;
  Expr length_;
  Expr parts_ = 1;
  std::string source_;
  Lowering lowering_;
};

}  // namespace

Lowering lower_along(const Declaration& declaration, const RowNest& rows) {
  return AlongLowering(declaration, rows).result();
}

}  // namespace kernary
