#include "compiler/codegen/cuda/product.h"

#include <algorithm>

namespace kernary {
namespace {

using View = ShapedCall::View;

/// A batch of matrices whose axes each have one stride.
struct Matrices {
  std::array<Product, 3> sizes;
  std::array<Product, 3> strides;
};

std::optional<Matrices> matrices_of(const View& view) {
  if (view.tensor.negative) return std::nullopt;
  Matrices matrices;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::vector<View::Dimension> runs = coalesced(view.axes.at(axis));
    if (runs.size() > 1) return std::nullopt;
    matrices.sizes.at(axis) = runs.empty() ? 1 : runs.front().size;
    matrices.strides.at(axis) = runs.empty() ? 0 : runs.front().stride;
  }
  return matrices;
}

const View& add_sums(ShapedCall& call, const Product& batches, const Product& rows,
                     const Product& columns) {
  static const ShapedTensor shape{.name = "sums", .type = "f32", .axes = {{}, {}, {}}};
  View sums{.tensor = {.source = {Recipe::Operand::Source::workspace}, .stored = DType::f32},
            .axes = {{{batches, rows * columns}}, {{rows, columns}}, {{columns, 1}}},
            .offset_bytes = call.workspace_bytes};
  sums.tensor.used = DType::f32;
  sums.tensor.device = call.device;
  call.workspace_bytes = call.workspace_bytes + (Expr(batches * rows * columns) * 4);
  return call.tensors.emplace_back(ShapedCall::Argument{&shape, {std::move(sums)}, false})
      .views.front();
}

}  // namespace

std::optional<Recipe::Launch> lower_product(const Step::Factors& factors, ShapedCall& call) {
  const auto view_of = [&](std::string_view name) {
    const auto name_of = [](const auto& each) { return std::string_view(each.shape->name); };
    return std::ranges::find(call.tensors, name, name_of)->views.front();
  };
  const View left_view = view_of(factors.left);
  View right_view = view_of(factors.right);
  if (factors.is_right_transposed) std::swap(right_view.axes.at(1), right_view.axes.at(2));
  const DType dtype = left_view.tensor.stored;
  const auto left = matrices_of(left_view);
  const auto right = matrices_of(right_view);
  if (!Recipe::MatrixProduct::takes(dtype) || !left || !right) return std::nullopt;
  // One left matrix may serve a whole batch.
  const auto& [batches, depth, columns] = right->sizes;
  const Product& rows = left->sizes[1];

  View result = view_of(out_name);
  const auto is_given = [](const auto& each) { return !each.views.front().is_absent; };
  const bool is_alone = std::ranges::count_if(call.tensors, is_given) == 3 && !factors.has_epilogue;
  if (!is_alone || !matrices_of(result)) result = add_sums(call, batches, rows, columns);

  Recipe::Launch launch{.function = "cublas",
                        .integers = {Expr(batches), Expr(rows), Expr(columns), Expr(depth)},
                        .geometry = Recipe::Grid{},
                        .product = Recipe::MatrixProduct{dtype, result.tensor.stored}};
  for (const View& view : {left_view, right_view, result}) {
    launch.operands.emplace_back(view.tensor.source).offset = view.offset_bytes;
    const Matrices matrices = matrices_of(view).value();
    for (const Product& stride : matrices.strides) launch.integers.emplace_back(stride);
  }
  return launch;
}

}  // namespace kernary
