#include "compiler/plan/rows.h"

#include <algorithm>
#include <array>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/launch_writer.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

constexpr std::int64_t reduced_rows_at_once = 1024;
constexpr std::int64_t passed_rows_at_once = 256;
constexpr std::int64_t most_kept_bytes = 256 * 1024;
constexpr std::int64_t longest_reduced_line = 8192;

/// The least power of two that is `count` or more, up to `most`.
Expr power_of_two_for(const Expr& count, std::int64_t most) {
  Expr power = 1;
  for (std::int64_t half = 1; half < most; half *= 2) power = power + (is_less(half, count) * half);
  return power;
}

/// The templates of kernels_src/loops/cpu/reduce.h and passes.h. A GPU has only the last two.
enum class RowLoop : std::uint8_t { narrow, lines, along_rows, across_rows };

std::string_view name_of(RowLoop loop) {
  constexpr std::array names = {"narrow", "lines", "along", "across"};
  return names.at(static_cast<std::size_t>(loop));
}

/// Whether a row op's rows might not fit what can be kept of them.
bool may_be_long(const RowNest& rows) {
  const auto bytes = static_cast<std::int64_t>(size_of(widened(rows.nest.computed)));
  const std::int64_t together = rows.is_across_rows ? passed_rows_at_once : 1;
  return !rows.length.is_number() || rows.length.factor() > most_kept_bytes / bytes / together;
}

RowLoop choose_row_loop(const RowNest& rows, bool is_reduction, bool specialize) {
  if (specialize) return RowLoop::narrow;
  if (rows.is_across_rows) return RowLoop::across_rows;
  if (rows.nest.device != DeviceType::cpu || rows.row_loops != 1 || !rows.length.is_number() ||
      rows.length.factor() < short_line_lanes) {
    return RowLoop::along_rows;
  }
  // A few rows gain nothing, so they share the code that can cut long ones into parts.
  const bool is_few = rows.rows.is_number() && rows.rows.factor() < fewest_lines;
  const bool fits =
      is_reduction ? !is_few && rows.length.factor() <= longest_reduced_line : !may_be_long(rows);
  return fits ? RowLoop::lines : RowLoop::along_rows;
}

class AlongLowering {
 public:
  AlongLowering(const Declaration& declaration, const RowNest& rows, bool specialize)
      : declaration_(declaration),
        rows_(rows),
        nest_(rows.nest),
        is_reduction_(declaration.form == Declaration::Form::reduction),
        is_cuda_(nest_.device == DeviceType::cuda),
        loop_(choose_row_loop(rows, is_reduction_, specialize)),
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
      source_ += cpp_text::agreed("short_line_lanes", short_line_lanes);
      source_ += cpp_text::agreed("longest_short_line", longest_short_line);
      source_ += is_reduction_ ? cpp_text::agreed("longest_line", longest_reduced_line)
                               : cpp_text::agreed("most_kept_bytes", most_kept_bytes);
    }
    add_kernel(writer, "", start, true);
    if (has_parts()) add_joining_kernel();
    lowering_.source = cpp_text::program(declaration_, source_);
    lowering_.summary =
        cpp_text::summary(declaration_, nest_, fmt::format("the {} loop", name_of(loop_)));
    lowering_.templates = fmt::format("loops/{}/{}.h", is_cuda_ ? "cuda" : "cpu",
                                      is_reduction_ ? "reduce" : "passes");
    return std::move(lowering_);
  }

 private:
  [[nodiscard]] bool has_parts() const {
    return is_reduction_ && (loop_ == RowLoop::along_rows || loop_ == RowLoop::across_rows);
  }

  /// A long row is reduced in parts. Their number follows from the sizes alone, so that the result
  /// does not depend on the threads.
  std::string split(LaunchWriter& writer) const {
    if (!has_parts()) return "";
    const std::string parts = writer.integer(parts_);
    return fmt::format(", Split{{{}, {}.pointer}}", parts, writer.operand({Source::workspace}));
  }

  /// None is 0, so that a position can be found by division. An empty row counts as one position.
  [[nodiscard]] std::vector<Expr> loop_sizes() const {
    std::vector<Expr> sizes;
    for (const Product& size : nest_.sizes) {
      const bool is_of_row = sizes.size() - rows_.first_row_loop() < rows_.row_loops;
      sizes.push_back(max(Expr(size) * (is_of_row ? is_less(0, length_) : 1), 1));
    }
    return sizes;
  }

  [[nodiscard]] Expr rows_outside_loop_0() const { return Expr(nest_.count(1 + rows_.row_loops)); }

  std::string lay_out_range(LaunchWriter& writer) {
    const std::int64_t width = is_reduction_ ? reduced_rows_at_once : passed_rows_at_once;
    const Expr columns = rows_.is_across_rows ? Expr(nest_.sizes[0]) : 1;
    const Expr units = rows_.is_across_rows ? ceil_divide(columns, width) * rows_outside_loop_0()
                                            : Expr(rows_.rows);
    const Expr work = max(length_ * min(columns, width), 1);
    constexpr std::int64_t enough_units = 64;
    constexpr std::int64_t shortest_part = 256;
    if (has_parts()) {
      parts_ =
          min(ceil_divide(enough_units, max(units, 1)), ceil_divide(work, elements_per_thread));
      parts_ = max(min(parts_, ceil_divide(length_, shortest_part)), 1);
    }
    // Several passes make an element of a row op dearer.
    const std::int64_t grain = elements_per_thread / (is_reduction_ ? 1 : 4);
    writer.launch.geometry = Recipe::Range{units * parts_, ceil_divide(parts_ * grain, work)};
    if (loop_ == RowLoop::narrow) {
      writer.launch.geometry = Recipe::Range{Expr(rows_.rows), ceil_divide(grain, length_)};
      return fmt::format("reduce_narrow<{}>(begin, end", length_.number());
    }
    std::string arguments = std::to_string(nest_.sizes.size());
    std::string shape = cpu_shape(writer);
    if (!is_reduction_) {
      arguments += fmt::format(", {}, {}", to_string(widened(nest_.computed)),
                               loop_ == RowLoop::lines ? rows_.is_short : may_be_long(rows_));
    } else if (loop_ == RowLoop::across_rows) {
      shape += writer.integer(layers()) + ", ";
    } else {
      arguments += fmt::format(", {}", rows_.is_short);
    }
    return fmt::format("{}_{}<{}>({}begin, end", is_reduction_ ? "reduce" : "pass", name_of(loop_),
                       arguments, shape);
  }

  /// How many steps along a few neighbouring rows make a line that is worth a loop.
  [[nodiscard]] Expr layers() const {
    if (declaration_.indexed || !nest_.sizes[0].is_number() || !inputs_follow_on(nest_, 0, 1))
      return 1;
    constexpr std::int64_t enough_lanes = 256;
    constexpr std::int64_t fewest_lines_in_layers = 16;
    const Expr wanted = ceil_divide(enough_lanes, max(Expr(nest_.sizes[0]), 1));
    return max(min(power_of_two_for(wanted, enough_lanes),
                   ceil_divide(Expr(nest_.sizes[1]), fewest_lines_in_layers)),
               1);
  }

  std::string cpu_shape(LaunchWriter& writer) const {
    const std::string sizes = writer.integers(loop_sizes());
    const std::string length = writer.integer(length_);
    const std::string rows = has_parts() ? ", " + writer.integer(Expr(rows_.rows)) : "";
    return fmt::format("{}, {}{}{}, ", sizes, length, rows, split(writer));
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
            ? min(power_of_two_for(units, block_threads),
                  ceil_divide(block_threads, power_of_two_for(wanted, is_reduction_ ? 8 : 32)))
            : power_of_two_for(wanted, is_reduction_ ? block_threads : 1024);
    const Expr other_side = ceil_divide(block_threads, side);
    const Expr blocks = ceil_divide(units, rows_.is_across_rows ? side : other_side);
    constexpr std::int64_t enough_blocks = 1024;
    if (is_reduction_) {
      const Expr& team = rows_.is_across_rows ? other_side : side;
      parts_ = max(
          min(ceil_divide(enough_blocks + 1, max(blocks, 1)) - 1, ceil_divide(steps, team * 16)),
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
    lowering_.workspace_bytes = is_less(1, parts_) * parts_ * rows * cpp_text::most_state_bytes;
    if (is_cuda_) {
      writer.launch.geometry = Recipe::Grid{
          {ceil_divide(rows, block_threads / 32), 1, 1}, {32, block_threads / 32, 1}, 0};
      return add_kernel(writer, "_join", "join_parts(" + cuda_shape(writer, 1, rows, 0), false);
    }
    writer.launch.geometry = Recipe::Range{rows, ceil_divide(elements_per_thread, parts_)};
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
    const bool streams = !is_reduction_ && !rows_.is_across_rows &&
                         is_worth_streaming(nest_.output, Expr(nest_.count()));
    const std::string output =
        streams ? writer.streamed(nest_.output) : writer.tensor(nest_.output);
    std::string statements = fmt::format("  {}, {},\n      {}", start, body, output);
    const auto write_input = [&](const LoopNest::Tensor& tensor) {
      return writer.tensor(tensor, loop_ == RowLoop::narrow ? "Step::dense" : "");
    };
    if (reads) statements += writer.inputs(mapped, write_input);
    if (reads && declaration_.indexed) {
      statements += fmt::format(",\n      Indices<{}>{{{}}}", step_of(rows_.index_strides[0]),
                                writer.integers(rows_.index_strides));
    }
    statements = writer.streaming(statements + ");\n") + writer.report(declaration_);
    source_ += writer.kernel(fmt::format("kernary_{}{}", declaration_.name, suffix), statements,
                             is_reduction_ ? "block_threads" : "1024");
    lowering_.launches.push_back(std::move(writer.launch));
  }

  const Declaration& declaration_;
  const RowNest& rows_;
  const LoopNest& nest_;
  bool is_reduction_;
  bool is_cuda_;
  RowLoop loop_;
  Expr length_;
  Expr parts_ = 1;
  std::string source_;
  Lowering lowering_;
};

}  // namespace

Lowering lower_along(const Declaration& declaration, const RowNest& rows, bool specialize) {
  return AlongLowering(declaration, rows, specialize).result();
}

}  // namespace kernary
