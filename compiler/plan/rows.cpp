#include "compiler/plan/rows.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/forms.h"
#include "compiler/plan/operands.h"
#include "compiler/plan/row_order.h"

namespace kernary {
namespace {

using Dims = std::vector<bool>;

Dims trailing_dimensions(const Declaration& declaration, const Guard& guard,
                         std::span<const Product> sizes) {
  const std::string& name = declaration.trailing.front();
  std::vector<Product> shape;
  if (const auto* list = guard[name].as<List>()) {
    for (const Value& size : *list) shape.emplace_back(size.as<Number>()->bits.value());
  }
  const auto require_shape = [&](const std::string& argument, bool is_whole) {
    const auto* tensor = guard[argument].as<TensorPattern>();
    if (tensor == nullptr) return;
    const std::span own(tensor->sizes);
    if (own.size() < shape.size() ||
        !std::ranges::equal(is_whole ? own : own.last(shape.size()), shape)) {
      fail("{} has the sizes {}, which {} the {} of {}", argument, to_string(own),
           is_whole ? "are not" : "do not end with", to_string(shape), name);
    }
  };
  if (shape.empty()) fail("{} is empty; it needs one size at least", name);
  for (const Parameter& parameter : declaration.parameters()) {
    require_shape(parameter.name, std::ranges::count(declaration.trailing, parameter.name) != 0);
  }
  if (sizes.size() < shape.size()) fail("{} has more sizes than the arguments", name);
  Dims dims(sizes.size());
  std::fill_n(dims.rbegin(), shape.size(), true);
  return dims;
}

/// Which dimensions make up a row.
Dims row_dimensions(const Declaration& declaration, const Guard& guard,
                    std::span<const Product> sizes) {
  if (!declaration.trailing.empty()) return trailing_dimensions(declaration, guard, sizes);
  Value given = guard["dim"];
  if (declaration.form == Declaration::Form::row && declaration.parameter("dim") == nullptr) {
    given = Number::of(std::int64_t{-1});
  }
  if (given.is<Number>()) given = List{given};
  const auto* list = given.as<List>();
  if (list == nullptr || (list->empty() && !declaration.exact_dims))
    return Dims(sizes.size(), true);
  Dims dims(std::max<std::size_t>(sizes.size(), 1));
  for (const Value& item : *list) {
    const std::size_t dim = wrapped_dimension("dim", item.as<Number>()->bits.value(), sizes.size());
    if (dims[dim]) fail("dim is {}, which has dimension {} twice", to_string(given), dim);
    dims[dim] = true;
  }
  dims.resize(sizes.size());
  return dims;
}

std::vector<Recipe::Output> write_reduced_result(Operands& operands, const Dims& dims,
                                                 bool keepdim) {
  LoopNest& nest = operands.nest;
  std::vector<Product> sizes;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (!dims[dim] || keepdim) sizes.push_back(dims[dim] ? 1 : nest.sizes[dim]);
  }
  std::vector<Recipe::Output> outputs = operands.write_results(sizes, row_major(sizes.size()));
  LoopNest::Tensor& output = nest.outputs.front();
  const std::vector<Product> strides = std::exchange(output.strides, {});
  for (std::size_t dim = 0, own = 0; dim < dims.size(); ++dim) {
    output.strides.push_back(dims[dim] ? 0 : strides[own]);
    own += !dims[dim] || keepdim ? 1 : 0;
  }
  return outputs;
}

/// The templates need a loop of each kind, so one of size 1 stands in where there is none.
Order coalesced(RowNest& rows, const Order& order, std::span<const Product> also) {
  Order loops = rows.nest.coalesce(order, also);
  if (!loops.empty()) return loops;
  rows.nest.sizes.emplace_back(1);
  rows.index_strides.emplace_back(0);
  for (LoopNest::Tensor* tensor : rows.nest.tensors()) tensor->strides.emplace_back(1);
  return {rows.nest.sizes.size() - 1};
}

RowNest arrange(const Declaration& declaration, LoopNest nest, const Dims& dims,
                DerivedSizes& derived) {
  RowNest rows{std::move(nest)};
  rows.index_strides.resize(dims.size(), 0);
  Order inner;
  for (const std::size_t dim : row_major(dims.size())) {
    Product& count = dims[dim] ? rows.length : rows.rows;
    if (dims[dim]) rows.index_strides[dim] = count;
    count = count * rows.nest.sizes[dim];
    if (dims[dim] && rows.nest.sizes[dim] != 1) inner.push_back(dim);
  }
  Order outer = memory_order(rows.lead().strides);
  std::erase_if(outer, [&](std::size_t dim) { return dims[dim]; });
  // A row op can ask for an element's index, or scan, so it visits them in row-major order.
  if (declaration.form == Declaration::Form::reduction) sort_by_strides(rows, inner, derived);
  Order order =
      coalesced(rows, inner, declaration.indexed ? rows.index_strides : std::vector<Product>());
  rows.row_loops = order.size();
  std::ranges::copy(coalesced(rows, outer, {}), std::back_inserter(order));
  rows.select(order);
  return rows;
}

}  // namespace

const LoopNest::Tensor& RowNest::lead() const {
  const std::vector<const LoopNest::Tensor*> inputs = nest.input_tensors();
  if (inputs.empty()) return nest.outputs.front();
  return **std::ranges::min_element(inputs, {}, [](const LoopNest::Tensor* tensor) {
    return std::ranges::count(tensor->strides, Product(0));
  });
}

void RowNest::select(const Order& order) {
  nest.select(order);
  const std::vector<Product> strides = std::exchange(index_strides, {});
  for (const std::size_t dim : order) index_strides.push_back(strides[dim]);
}

Plan plan_rows(const Declaration& declaration, const Guard& guard) {
  Operands operands(declaration, guard);
  const std::vector<Product> sizes = operands.nest.sizes;
  const Dims dims = row_dimensions(declaration, guard, sizes);
  const bool is_row = declaration.form == Declaration::Form::row;
  Plan plan{.device = operands.nest.device, .recipe = {.in_place = is_row}};
  plan.recipe.outputs =
      is_row ? operands.write_results(sizes, row_major(sizes.size()))
             : write_reduced_result(operands, dims, guard["keepdim"] == Value(Number::of(true)));
  for (std::size_t dim = 0; declaration.nonempty && dim < dims.size(); ++dim) {
    if (!dims[dim]) continue;
    plan.require(
        is_less(0, Expr(sizes[dim])),
        fmt::format("{}: dimension {} is empty, so there is nothing to choose from",
                    std::ranges::find_if(declaration.schema, &Parameter::takes_tensors)->name,
                    dim));
  }
  plan.loops = arrange(declaration, std::move(operands.nest), dims, plan.derived);
  return plan;
}

}  // namespace kernary
