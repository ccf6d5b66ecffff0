#include <algorithm>

#include "cache/text.h"
#include "compiler/cpp_text.h"
#include "compiler/loop_nest.h"
#include "compiler/lowering.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

/// Below this many elements, waking a thread costs more than it saves.
constexpr std::int64_t elements_per_thread = 32768;
constexpr std::int64_t longest_short_row = 16;
constexpr std::int64_t fewest_rows_to_specialize = 32;

/// One of the templates in kernels_src/cpu/.
struct Loop {
  enum class Form : std::uint8_t { rows, short_rows, tiles };
  Form form;
  std::string instance;  ///< Such as "rows<2>".
  Recipe::Range range;
};

Loop tiles(const Plan& plan) {
  std::int64_t narrowest = 16;
  std::int64_t column_bytes = 0;
  for (const Plan::Tensor* tensor : plan.tensors()) {
    if (!is_transposed(*tensor)) continue;
    const auto bytes = static_cast<std::int64_t>(size_of(tensor->stored));
    narrowest = std::min(narrowest, bytes);
    column_bytes += bytes;
  }
  // Two cache lines of each input's column, unless the copies would then crowd the cache or stack.
  constexpr std::int64_t most_bytes = 16384;
  std::int64_t height = 128 / narrowest;
  std::int64_t width = 128;
  while (width * height * column_bytes > most_bytes && height > 1)
    (width > 2 * height ? width : height) /= 2;
  const auto tiles_along = [&](std::size_t dim, std::int64_t length) {
    return Expr::apply(Expr::Operator::ceil_divide, Expr(plan.sizes[dim]), length);
  };
  const auto clipped = [&](std::size_t dim, std::int64_t length) {
    return Expr::apply(Expr::Operator::max,
                       Expr::apply(Expr::Operator::min, Expr(plan.sizes[dim]), length), 1);
  };
  return {Loop::Form::tiles,
          fmt::format("tiles<{}, {}, {}>", plan.sizes.size(), width, height),
          {tiles_along(0, width) * tiles_along(1, height) * Expr(plan.count(2)),
           Expr::apply(Expr::Operator::ceil_divide, elements_per_thread,
                       clipped(0, width) * clipped(1, height))}};
}

Loop choose_loop(Plan& plan, bool specialize) {
  const std::size_t rank = plan.sizes.size();
  if (specialize) {
    const std::int64_t width = plan.sizes[0].factor();
    return {Loop::Form::short_rows,
            fmt::format("short_rows<{}, {}>", rank, width),
            {Expr(plan.count(1)), elements_per_thread / width}};
  }
  if (bring_transposed_loop_inward(plan)) return tiles(plan);
  return {
      Loop::Form::rows, fmt::format("rows<{}>", rank), {Expr(plan.count()), elements_per_thread}};
}

/// The template arguments that say how a tensor moves.
std::string steps(const Plan& plan, const Plan::Tensor& tensor, Loop::Form form) {
  const auto step = [](const Product& stride, const Product& dense) {
    if (stride == 0) return "Step::fixed";
    return stride == dense ? "Step::dense" : "Step::strided";
  };
  if (form == Loop::Form::tiles && is_transposed(tensor)) return "Step::transposed";
  if (form != Loop::Form::short_rows) return step(tensor.strides[0], 1);
  return fmt::format("{}, {}", step(tensor.strides[0], 1), step(tensor.strides[1], plan.sizes[0]));
}

}  // namespace

bool has_short_rows(const Plan& plan) {
  if (plan.device != DeviceType::cpu || plan.sizes.size() < 2) return false;
  const Product rows = plan.count(1);
  return plan.sizes[0].is_number() && plan.sizes[0].factor() <= longest_short_row &&
         (!rows.is_number() || rows.factor() >= fewest_rows_to_specialize);
}

Lowering lower_for_cpu(const Declaration& declaration, Plan plan, bool specialize) {
  const Loop loop = choose_loop(plan, specialize);
  Recipe::Launch launch{.function = "kernary_" + declaration.name, .geometry = loop.range};
  for (const Product& size : plan.sizes) launch.integers.emplace_back(size);

  std::string operands;
  const auto add_tensor = [&](const Plan::Tensor& tensor) {
    operands += fmt::format(",\n      Tensor<{}, {}>{{operands[{}].pointer, integers + {}}}",
                            cpp_text::element(tensor), steps(plan, tensor, loop.form),
                            launch.operands.size(), launch.integers.size());
    launch.operands.push_back(tensor.source);
    for (const Product& stride : tensor.strides) launch.integers.emplace_back(stride);
  };
  add_tensor(plan.output);
  for (const Plan::Input& input : plan.inputs) {
    if (const auto* tensor = std::get_if<Plan::Tensor>(&input.value)) add_tensor(*tensor);
    if (const auto* number = std::get_if<Plan::RunTimeNumber>(&input.value)) {
      operands += fmt::format(",\n      Same{{number<{}>(operands[{}].{})}}",
                              to_string(number->used), launch.operands.size(),
                              number->source.source == Source::real ? "real" : "integer");
      launch.operands.push_back(number->source);
    }
  }
  std::string report;
  if (!declaration.errors.empty()) {
    report = fmt::format("  report(status, operands[{}].pointer);\n", launch.operands.size());
    launch.operands.push_back({Source::status});
  }
  std::string source =
      cpp_text::body(declaration, plan) + fmt::format(
                                              "\nnamespace kernary::detail {{\n"
                                              "KERNARY_KERNEL({}) {{\n"
                                              "  Status status;\n"
                                              "  {}(integers, begin, end, Body{{status}}{});\n"
                                              "{}}}\n}}\n",
                                              launch.function, loop.instance, operands, report);
  return {
      {std::move(launch)}, std::move(source), cpp_text::summary(declaration, plan, loop.instance)};
}

}  // namespace kernary
