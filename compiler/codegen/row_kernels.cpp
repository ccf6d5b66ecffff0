#include "compiler/codegen/row_kernels.h"

#include <algorithm>
#include <numeric>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"

namespace kernary {

Expr power_of_two_for(const Expr& count, std::int64_t most) {
  Expr power = 1;
  for (std::int64_t half = 1; half < most; half *= 2) power = power + (is_less(half, count) * half);
  return power;
}

RowKernels::RowKernels(const Declaration& declaration, RowNest planned, const Schedule& schedule)
    : declaration_(declaration),
      rows_(std::move(planned)),
      schedule_(schedule),
      is_across_(schedule.loop != Schedule::Loop::row_by_row) {
  if (is_across_) {
    Order order(rows_.nest.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto neighbours = order.begin() + static_cast<std::ptrdiff_t>(rows_.row_loops);
    std::rotate(order.begin(), neighbours, neighbours + 1);
    rows_.select(order);
  }
  lowering_.source = is_reduction() ? cpp_text::reducer(declaration, rows_.nest)
                                    : cpp_text::body(declaration, rows_.nest);
}

bool RowKernels::is_reduction() const { return declaration_.form == Declaration::Form::reduction; }

std::vector<Expr> RowKernels::loop_sizes() const {
  const std::size_t first = is_across_ ? 1 : 0;
  const Expr has_elements = is_less(0, Expr(rows_.length));
  std::vector<Expr> sizes;
  for (const Product& size : rows_.nest.sizes) {
    const bool is_of_row = sizes.size() >= first && sizes.size() < first + rows_.row_loops;
    sizes.push_back(max(Expr(size) * (is_of_row ? has_elements : 1), 1));
  }
  return sizes;
}

Expr RowKernels::rows_outside_loop_0() const { return Expr(rows_.nest.count(1 + rows_.row_loops)); }

std::string RowKernels::split(LaunchWriter& writer, const Expr& parts) {
  const std::string count = writer.integer(parts);
  return fmt::format("Split{{{}, {}.pointer}}", count,
                     writer.operand({Recipe::Operand::Source::workspace}));
}

std::string RowKernels::body_and_outputs(LaunchWriter& writer) const {
  const LoopNest& nest = rows_.nest;
  std::string body = "Body<0>{status}";
  if (is_reduction()) {
    body = "Body<0>::make(status";
    for (const LoopNest::Input& input : nest.inputs) {
      const auto* number = std::get_if<LoopNest::RunTimeNumber>(&input.value);
      if (number != nullptr && !input.parameter->takes_tensors()) {
        body += ", " + writer.number(*number);
      }
    }
    body += ")";
  }
  return fmt::format(
      "{},\n      {}", body,
      schedule_.non_temporal ? writer.streamed(nest.outputs.front()) : writer.outputs(nest));
}

void RowKernels::add_main(LaunchWriter& writer, std::string_view start, const Flavour& flavour) {
  LoopNest read = rows_.nest;
  if (is_reduction()) {
    std::erase_if(read.inputs, [](const auto& input) { return !input.parameter->takes_tensors(); });
  } else {
    writer.launch.condition = writer.launch.condition * is_less(0, Expr(rows_.length));
  }
  std::string call = fmt::format("{}, {}", start, body_and_outputs(writer));
  std::int64_t held = 0;
  call += writer.inputs(read, [&](const LoopNest::Tensor& tensor) {
    // Narrow rows are read as one line.
    if (schedule_.loop == Schedule::Loop::narrow_rows) return writer.tensor(tensor, "Step::dense");
    // What all the rows share, as they do a norm's weight, stays in the cache anyway.
    const bool varies = tensor.strides[0] != 0 && tensor.strides[1] != 0;
    return varies && held++ < flavour.held_inputs ? fmt::format("held({})", writer.tensor(tensor))
                                                  : writer.tensor(tensor);
  });
  if (declaration_.indexed) {
    call += fmt::format(",\n      Indices<{}>{{{}}}", step_of(rows_.index_strides[0]),
                        writer.integers(rows_.index_strides));
  }
  add_kernel(writer, call, flavour);
}

void RowKernels::add_join(LaunchWriter& writer, std::string_view start, const Expr& parts) {
  writer.launch.condition = is_less(1, parts);
  lowering_.workspace_bytes =
      is_less(1, parts) * parts * Expr(rows_.rows) * cpp_text::most_state_bytes;
  add_kernel(writer, fmt::format("{}, {}", start, body_and_outputs(writer)), {"_join"});
}

void RowKernels::add_kernel(LaunchWriter& writer, std::string_view call, const Flavour& flavour) {
  std::string statements = writer.streaming(fmt::format("  {});\n", call));
  statements += writer.report(declaration_);
  lowering_.source += writer.kernel(fmt::format("kernary_{}{}", declaration_.name, flavour.suffix),
                                    statements, std::to_string(flavour.most_threads));
  lowering_.launches.push_back(std::move(writer.launch));
}

Lowering RowKernels::finish(std::string_view folder) && {
  lowering_.summary = cpp_text::summary(declaration_, rows_.nest);
  lowering_.templates = fmt::format("loops/{}/{}.h", folder, is_reduction() ? "reduce" : "passes");
  return std::move(lowering_);
}

}  // namespace kernary
