#include "compiler/plan/elementwise.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/launch_writer.h"

namespace kernary {
namespace {

constexpr std::int64_t longest_short_row = 16;
constexpr std::int64_t fewest_rows_to_specialize = 32;

/// One of the templates in kernels_src/loops/cpu/.
struct Loop {
  enum class Form : std::uint8_t { rows, short_rows, tiles };
  Form form;
  std::string instance;  ///< Such as "rows<2>".
  Recipe::Range range;
};

Loop tiles(const LoopNest& nest) {
  std::int64_t narrowest = 16;
  std::int64_t column_bytes = 0;
  for (const LoopNest::Tensor* tensor : nest.tensors()) {
    if (!is_transposed(*tensor)) continue;
    const auto bytes = static_cast<std::int64_t>(size_of(tensor->stored));
    narrowest = std::min(narrowest, bytes);
    column_bytes += bytes;
  }
  // Two cache lines of each input's column, unless the copies would then crowd the cache or stack.
  // Memory has to be read in longer pieces than that.
  const std::int64_t scale = is_worth_streaming(nest.output, Expr(nest.count())) ? 4 : 1;
  const std::int64_t most_bytes = scale * 16384;
  std::int64_t height = scale * 128 / narrowest;
  std::int64_t width = 128;
  while (width * height * column_bytes > most_bytes && height > 1)
    (width > 2 * height ? width : height) /= 2;
  const auto tiles_along = [&](std::size_t dim, std::int64_t length) {
    return ceil_divide(Expr(nest.sizes[dim]), length);
  };
  const auto clipped = [&](std::size_t dim, std::int64_t length) {
    return max(min(Expr(nest.sizes[dim]), length), 1);
  };
  return {Loop::Form::tiles,
          fmt::format("tiles<{}, {}, {}>", nest.sizes.size(), width, height),
          {tiles_along(0, width) * tiles_along(1, height) * Expr(nest.count(2)),
           ceil_divide(elements_per_thread, clipped(0, width) * clipped(1, height))}};
}

Loop choose_loop(LoopNest& nest, bool specialize) {
  const std::size_t rank = nest.sizes.size();
  if (specialize) {
    const std::int64_t width = nest.sizes[0].factor();
    return {Loop::Form::short_rows,
            fmt::format("short_rows<{}, {}>", rank, width),
            {Expr(nest.count(1)), elements_per_thread / width}};
  }
  // A tile of fewer rows would be turned an element at a time.
  constexpr std::int64_t fewest_rows_to_turn = 4;
  if (bring_transposed_loop_inward(nest) &&
      (!nest.sizes[1].is_number() || nest.sizes[1].factor() >= fewest_rows_to_turn)) {
    return tiles(nest);
  }
  return {
      Loop::Form::rows, fmt::format("rows<{}>", rank), {Expr(nest.count()), elements_per_thread}};
}

/// The template arguments that say how a tensor moves.
std::string steps(const LoopNest& nest, const LoopNest::Tensor& tensor, Loop::Form form) {
  if (form == Loop::Form::tiles && is_transposed(tensor)) return "Step::transposed";
  if (form != Loop::Form::short_rows) return std::string(step_of(tensor.strides[0]));
  return fmt::format("{}, {}", step_of(tensor.strides[0]),
                     step_of(tensor.strides[1], nest.sizes[0]));
}

}  // namespace

bool has_short_rows(const LoopNest& nest) {
  if (nest.device != DeviceType::cpu || nest.sizes.size() < 2) return false;
  const Product rows = nest.count(1);
  return nest.sizes[0].is_number() && nest.sizes[0].factor() <= longest_short_row &&
         (!rows.is_number() || rows.factor() >= fewest_rows_to_specialize);
}

Lowering lower_for_cpu(const Declaration& declaration, LoopNest nest, bool specialize) {
  const Loop loop = choose_loop(nest, specialize);
  LaunchWriter writer(DeviceType::cpu);
  writer.launch.geometry = loop.range;
  const auto write_tensor = [&](const LoopNest::Tensor& tensor) {
    return writer.tensor(tensor, steps(nest, tensor, loop.form));
  };
  std::string statements = fmt::format("  {}({}, begin, end, Body<0>{{status}},\n      ",
                                       loop.instance, writer.integers(nest.sizes));
  // A block of short rows is one line only where they follow on.
  const bool streams = is_worth_streaming(nest.output, Expr(nest.count())) &&
                       (!specialize || nest.output.strides[1] == nest.sizes[0]);
  statements += streams ? writer.streamed(nest.output) : write_tensor(nest.output);
  statements += writer.inputs(nest, write_tensor) + ");\n";
  statements = writer.streaming(statements) + writer.report(declaration);
  const std::string kernel = writer.kernel("kernary_" + declaration.name, statements);
  return {{std::move(writer.launch)},
          cpp_text::program(declaration, cpp_text::body(declaration, nest) + kernel),
          cpp_text::summary(declaration, nest, loop.instance)};
}

}  // namespace kernary
