#include <algorithm>

#include "cache/text.h"
#include "compiler/cpp_text.h"
#include "compiler/loop_nest.h"
#include "compiler/lowering.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;
using Operator = Expr::Operator;

// As in kernels_src/cuda/.
constexpr std::int64_t block_threads = 256;
constexpr std::int64_t tile_side = 32;
/// The elements of all turned inputs must fit the 48 KB of shared memory that needs no opting in.
constexpr std::size_t most_turned_bytes = 48 * 1024 / (tile_side * (tile_side + 1));

Expr ceil_divide(Expr a, Expr b) {
  return Expr::apply(Operator::ceil_divide, std::move(a), std::move(b));
}
Expr larger(Expr a, Expr b) { return Expr::apply(Operator::max, std::move(a), std::move(b)); }
Expr sum(Expr a, Expr b) { return Expr::apply(Operator::add, std::move(a), std::move(b)); }

bool is_passed_by_value(const Plan::Tensor& tensor) { return tensor.device == DeviceType::cpu; }

/// 1 if every index and offset fits in 32 bits, with room for a block's spare threads.
Expr fits_32_bits(const Plan& plan) {
  Expr farthest(plan.count());
  for (const Plan::Tensor* tensor : plan.tensors()) {
    Expr reach = 0;
    for (std::size_t dim = 0; dim < plan.sizes.size(); ++dim) {
      const Expr stride(tensor->strides[dim]);
      reach = sum(reach, sum(Expr(plan.sizes[dim]), -1) * larger(stride, stride * -1));
    }
    farthest = larger(farthest, reach);
  }
  return Expr::apply(Operator::less, farthest, INT32_MAX - (16 * block_threads));
}

/// A tile would be mostly idle threads if either of its dimensions were short.
bool should_tile(Plan& plan) {
  Plan turned = plan;
  const auto is_long = [](const Product& size) {
    return !size.is_number() || size.factor() >= tile_side / 2;
  };
  if (!bring_transposed_loop_inward(turned) || !is_long(turned.sizes[0]) ||
      !is_long(turned.sizes[1])) {
    return false;
  }
  plan = std::move(turned);
  return true;
}

class CudaLowering {
 public:
  CudaLowering(const Declaration& declaration, Plan plan)
      : declaration_(declaration), plan_(std::move(plan)), is_tiled_(should_tile(plan_)) {
    lay_out_grid();
    add_tensor(plan_.output);
    for (const Plan::Input& input : plan_.inputs) {
      if (const auto* tensor = std::get_if<Plan::Tensor>(&input.value)) add_tensor(*tensor);
      if (const auto* number = std::get_if<Plan::RunTimeNumber>(&input.value)) add_number(*number);
    }
    if (!declaration.errors.empty())
      report_ = fmt::format("  report(status, {});\n", add_operand({Source::status}));
  }

  /// With symbols there are two functions, and each call launches the one that suits its sizes.
  Lowering result() && {
    const Expr narrow = fits_32_bits(plan_);
    Lowering lowering{
        .source = cpp_text::body(declaration_, plan_) + "\nnamespace kernary::detail {\n",
        .summary = cpp_text::summary(declaration_, plan_, is_tiled_ ? "tiles" : "rows")};
    if (narrow != 0) add_function(lowering, "i32", narrow);
    if (narrow != 1) add_function(lowering, "i64", Expr::apply(Operator::less, narrow, 1));
    lowering.source += "}\n";
    return lowering;
  }

 private:
  void lay_out_grid() {
    std::size_t widest = 1;
    for (const Plan::Tensor* tensor : plan_.tensors()) {
      if (!is_passed_by_value(*tensor)) widest = std::max(widest, size_of(tensor->stored));
    }
    lanes_ = static_cast<std::int64_t>(16 / widest);
    // Lanes that no wide access can fill would only repeat work, and spread a warp's accesses.
    const Product& width = plan_.sizes[0];
    const bool is_short = plan_.sizes.size() > 1 && width.is_number() && width.factor() < lanes_;
    if (is_short || plan_.output.strides[0] != 1) lanes_ = 1;
    std::vector<Expr> counts(plan_.sizes.begin(), plan_.sizes.end());
    counts[0] = ceil_divide(counts[0], is_tiled_ ? tile_side : lanes_);
    if (is_tiled_) counts[1] = ceil_divide(counts[1], tile_side);
    Expr units = 1;
    for (const Expr& count : counts) units = units * count;

    if (is_tiled_) {
      launch_.integers = {Expr(plan_.sizes[0]), Expr(plan_.sizes[1])};
      launch_.geometry = Recipe::Grid{{units, 1, 1}, {tile_side, block_threads / tile_side, 1}, 0};
    } else {
      launch_.integers = {units, Expr(plan_.sizes[0])};
      launch_.geometry =
          Recipe::Grid{{ceil_divide(units, block_threads), 1, 1}, {block_threads, 1, 1}, 0};
    }
    counts.pop_back();
    for (const Expr& count : counts) {
      launch_.integers.push_back(count);
      launch_.integers.push_back(ceil_divide(std::int64_t{1} << 62, larger(count, 1)));
    }
  }

  std::string add_operand(Recipe::Operand operand) {
    launch_.operands.push_back(std::move(operand));
    return fmt::format("p.operands[{}]", launch_.operands.size() - 1);
  }

  void add_tensor(const Plan::Tensor& tensor) {
    const std::string element = cpp_text::element(tensor);
    if (is_passed_by_value(tensor)) {
      std::string words = add_operand({Source::element, tensor.source.argument});
      if (size_of(tensor.stored) > 8)
        words += ", " + add_operand({Source::element, tensor.source.argument, 1});
      operands_ += fmt::format(",\n      passed<{}>({})", element, words);
      return;
    }
    const std::string fields =
        fmt::format("{}, p.integers + {}", add_operand(tensor.source), launch_.integers.size());
    for (const Product& stride : tensor.strides) launch_.integers.emplace_back(stride);
    if (is_tiled_ && is_transposed(tensor) &&
        turned_bytes_ + size_of(tensor.stored) <= most_turned_bytes) {
      operands_ += fmt::format(",\n      Turned<{}, {}>{{{{{}}}}}", element,
                               launch_.operands.size(), fields);
      turned_bytes_ += size_of(tensor.stored);
      return;
    }
    const Product& stride = tensor.strides[0];
    const char* step = stride == 0 ? "fixed" : stride == 1 ? "dense" : "strided";
    operands_ += fmt::format(",\n      Tensor<{}, Step::{}>{{{}}}", element, step, fields);
  }

  void add_number(const Plan::RunTimeNumber& number) {
    const bool is_real = number.source.source == Source::real;
    operands_ += fmt::format(",\n      same(number<{}>(bit_cast<{}>({})))", to_string(number.used),
                             is_real ? "f64" : "i64", add_operand(number.source));
  }

  void add_function(Lowering& lowering, std::string_view index, Expr condition) const {
    Recipe::Launch& launch = lowering.launches.emplace_back(launch_);
    launch.function = fmt::format("kernary_{}_{}", declaration_.name, index);
    launch.condition = std::move(condition);
    const std::size_t rank = plan_.sizes.size();
    const std::string loop = is_tiled_ ? fmt::format("tiles<{}, {}>", index, rank)
                                       : fmt::format("rows<{}, {}, {}>", index, rank, lanes_);
    lowering.source += fmt::format(
        "extern \"C\" __global__ void __launch_bounds__(block_threads) {}(const Parameters<{}, {}> "
        "p) {{\n"
        "  Status status;\n"
        "  {}(p.integers, Body{{status}}{});\n"
        "{}}}\n",
        launch.function, launch.operands.size(), launch.integers.size(), loop, operands_, report_);
  }

  const Declaration& declaration_;
  Plan plan_;
  bool is_tiled_;
  std::int64_t lanes_ = 1;
  std::size_t turned_bytes_ = 0;
  Recipe::Launch launch_;
  std::string operands_;
  std::string report_;
};

}  // namespace

Lowering lower_for_cuda(const Declaration& declaration, Plan plan) {
  return CudaLowering(declaration, std::move(plan)).result();
}

}  // namespace kernary
