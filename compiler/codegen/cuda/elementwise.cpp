#include "compiler/plan/elementwise.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/launch_writer.h"

namespace kernary {
namespace {

/// As in kernels_src/loops/cuda/tiles.h.
constexpr std::int64_t tile_side = 32;
/// The elements of all turned inputs must fit the 48 KB of shared memory that needs no opting in.
constexpr std::size_t most_turned_bytes = 48 * 1024 / (tile_side * (tile_side + 1));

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

/// A tile would be mostly idle threads if either of its dimensions were short.
bool should_tile(LoopNest& nest) {
  LoopNest turned = nest;
  const auto is_long = [](const Product& size) {
    return !size.is_number() || size.factor() >= tile_side / 2;
  };
  if (!bring_transposed_loop_inward(turned) || !is_long(turned.sizes[0]) ||
      !is_long(turned.sizes[1])) {
    return false;
  }
  nest = std::move(turned);
  return true;
}

class CudaLowering {
 public:
  CudaLowering(const Declaration& declaration, LoopNest nest)
      : declaration_(declaration), nest_(std::move(nest)), is_tiled_(should_tile(nest_)) {
    lay_out_grid();
    operands_ = ",\n      " + write_tensor(nest_.output);
    operands_ +=
        writer_.inputs(nest_, [&](const LoopNest::Tensor& each) { return write_tensor(each); });
    report_ = writer_.report(declaration);
  }

  /// With symbols there are two functions, and each call launches the one that suits its sizes.
  Lowering result() && {
    const Expr narrow = fits_32_bits(nest_);
    Lowering lowering{
        .source = cpp_text::body(declaration_, nest_),
        .summary = cpp_text::summary(declaration_, nest_, is_tiled_ ? "tiles" : "rows")};
    if (narrow != 0) add_function(lowering, "i32", narrow);
    if (narrow != 1) add_function(lowering, "i64", is_less(narrow, 1));
    lowering.source = cpp_text::program(declaration_, lowering.source);
    return lowering;
  }

 private:
  void lay_out_grid() {
    lanes_ = cuda_lanes(std::as_const(nest_).tensors());
    // ThreadCaches that no wide access can fill would only repeat work, and spread a warp's
    // accesses.
    const Product& width = nest_.sizes[0];
    const bool is_short = nest_.sizes.size() > 1 && width.is_number() && width.factor() < lanes_;
    if (is_short || nest_.output.strides[0] != 1) lanes_ = 1;
    std::vector<Expr> counts(nest_.sizes.begin(), nest_.sizes.end());
    counts[0] = ceil_divide(counts[0], is_tiled_ ? tile_side : lanes_);
    if (is_tiled_) counts[1] = ceil_divide(counts[1], tile_side);
    Expr units = 1;
    for (const Expr& count : counts) units = units * count;

    Recipe::Launch& launch = writer_.launch;
    if (is_tiled_) {
      launch.integers = {Expr(nest_.sizes[0]), Expr(nest_.sizes[1])};
      launch.geometry = Recipe::Grid{{units, 1, 1}, {tile_side, block_threads / tile_side, 1}, 0};
    } else {
      launch.integers = {units, Expr(nest_.sizes[0])};
      launch.geometry =
          Recipe::Grid{{ceil_divide(units, block_threads), 1, 1}, {block_threads, 1, 1}, 0};
    }
    counts.pop_back();
    writer_.divisors(counts);
  }

  std::string write_tensor(const LoopNest::Tensor& tensor) {
    if (!is_tiled_ || !is_transposed(tensor) ||
        turned_bytes_ + size_of(tensor.stored) > most_turned_bytes) {
      return writer_.tensor(tensor);
    }
    turned_bytes_ += size_of(tensor.stored);
    return fmt::format("Turned<{}, {}>{{{}}}", cpp_text::element(tensor), turned_bytes_,
                       writer_.tensor(tensor, "Step::transposed"));
  }

  void add_function(Lowering& lowering, std::string_view index, Expr condition) {
    const std::size_t rank = nest_.sizes.size();
    const std::string loop =
        is_tiled_ ? fmt::format("tiles<{}, {}>(", index, rank)
                  : fmt::format("rows<{}, {}>(thread_number<{}>(), ", rank, lanes_, index);
    lowering.source += writer_.kernel(
        fmt::format("kernary_{}_{}", declaration_.name, index),
        fmt::format("  {}integers, Body<0>{{status}}{});\n{}", loop, operands_, report_));
    lowering.launches.emplace_back(writer_.launch).condition = std::move(condition);
  }

  const Declaration& declaration_;
  LoopNest nest_;
  bool is_tiled_;
  std::int64_t lanes_ = 1;
  std::size_t turned_bytes_ = 0;
  LaunchWriter writer_{DeviceType::cuda};
  std::string operands_;
  std::string report_;
};

}  // namespace

Lowering lower_for_cuda(const Declaration& declaration, LoopNest nest) {
  return CudaLowering(declaration, std::move(nest)).result();
}

}  // namespace kernary
