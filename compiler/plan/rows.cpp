#include "compiler/plan/rows.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/operands.h"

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

Recipe::Output write_reduced_result(Operands& operands, const Dims& dims, bool keepdim) {
  LoopNest& nest = operands.nest;
  std::vector<Product> sizes;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (!dims[dim] || keepdim) sizes.push_back(dims[dim] ? 1 : nest.sizes[dim]);
  }
  Recipe::Output output = operands.write_result(sizes, row_major(sizes.size()));
  const std::vector<Product> strides = std::exchange(nest.output.strides, {});
  for (std::size_t dim = 0, own = 0; dim < dims.size(); ++dim) {
    nest.output.strides.push_back(dims[dim] ? 0 : strides[own]);
    own += !dims[dim] || keepdim ? 1 : 0;
  }
  return output;
}

class Arranger {
 public:
  Arranger(const Declaration& declaration, LoopNest nest, const Dims& dims)
      : is_reduction_(declaration.form == Declaration::Form::reduction),
        may_layer_(is_reduction_ && !declaration.indexed),
        rows_{std::move(nest)} {
    const std::vector<Product>& sizes = rows_.nest.sizes;
    rows_.index_strides.resize(sizes.size(), 0);
    for (const std::size_t dim : row_major(sizes.size())) {
      if (dims[dim]) rows_.index_strides[dim] = rows_.length;
      (dims[dim] ? rows_.length : rows_.rows) =
          (dims[dim] ? rows_.length : rows_.rows) * sizes[dim];
    }
    Order inner;
    Order outer;
    for (const std::size_t dim : memory_order(lead().strides))
      (dims[dim] ? inner : outer).push_back(dim);
    // A row op can ask for an element's index, or scan, so it visits them in order.
    if (!is_reduction_) std::ranges::sort(inner, std::greater());
    inner_ = coalesced(inner, declaration.indexed ? rows_.index_strides : std::vector<Product>());
    outer_ = coalesced(outer, {});
  }

  RowNest result() && {
    rows_.is_across_rows = goes_across();
    rows_.is_short = !rows_.is_across_rows && has_short_lines();
    rows_.row_loops = inner_.size();
    Order order = outer_;
    order.insert(order.begin() + static_cast<int>(rows_.first_row_loop()), inner_.begin(),
                 inner_.end());
    rows_.nest.select(order);
    const std::vector<Product> strides = std::exchange(rows_.index_strides, {});
    for (const std::size_t dim : order) rows_.index_strides.push_back(strides[dim]);
    return std::move(rows_);
  }

 private:
  /// The tensor whose layout decides: the first input that is broadcast the least.
  [[nodiscard]] const LoopNest::Tensor& lead() const {
    const std::vector<const LoopNest::Tensor*> tensors = rows_.nest.tensors();
    if (tensors.size() == 1) return *tensors.front();
    return **std::ranges::min_element(
        tensors.begin() + 1, tensors.end(), {},
        [](const auto* tensor) { return std::ranges::count(tensor->strides, Product(0)); });
  }

  /// The templates need a loop of each kind, so one of size 1 stands in where there is none.
  Order coalesced(const Order& order, std::span<const Product> also) {
    Order loops = rows_.nest.coalesce(order, also);
    if (!loops.empty()) return loops;
    rows_.nest.sizes.emplace_back(1);
    rows_.index_strides.emplace_back(0);
    for (LoopNest::Tensor* tensor : rows_.nest.tensors()) tensor->strides.emplace_back(1);
    return {rows_.nest.sizes.size() - 1};
  }

  [[nodiscard]] bool is_shorter(std::size_t dim, std::int64_t limit) const {
    return rows_.nest.sizes[dim].is_number() && rows_.nest.sizes[dim].factor() < limit;
  }

  [[nodiscard]] bool has_short_lines() const {
    const std::size_t next = inner_.size() > 1 ? inner_[1] : outer_.front();
    return rows_.nest.device == DeviceType::cpu && (is_reduction_ || inner_.size() == 1) &&
           !is_shorter(inner_.front(), short_line_lanes) &&
           is_shorter(inner_.front(), longest_short_line + 1) && !is_shorter(next, fewest_lines);
  }

  [[nodiscard]] bool goes_across() const {
    const bool is_cpu = rows_.nest.device == DeviceType::cpu;
    // A CPU's lanes can take several steps of a few rows at once.
    constexpr std::int64_t fewest_rows_for_lanes = 8;
    if (is_shorter(outer_.front(), fewest_rows_for_lanes)) {
      return is_cpu && may_layer_ && !is_shorter(outer_.front(), 2) &&
             inputs_follow_on(rows_.nest, outer_.front(), inner_.front());
    }
    // A shorter line than this would spend most of its time on combining its lanes.
    const std::int64_t shortest_line = is_reduction_ ? 32 : 16;
    if (is_cpu && is_shorter(inner_.front(), shortest_line) && !has_short_lines()) return true;
    const std::vector<Product> strides = {lead().strides[outer_.front()],
                                          lead().strides[inner_.front()]};
    return rows_.length == 1 || (strides[0] != 0 && memory_order(strides).front() == 0);
  }

  bool is_reduction_;
  bool may_layer_;
  RowNest rows_;
  Order inner_;
  Order outer_;
};

}  // namespace

bool inputs_follow_on(const LoopNest& nest, std::size_t inner, std::size_t outer) {
  return std::ranges::all_of(nest.tensors(), [&](const LoopNest::Tensor* tensor) {
    return tensor == &nest.output ||
           tensor->strides[outer] == tensor->strides[inner] * nest.sizes[inner];
  });
}

bool has_narrow_rows(const Declaration& declaration, const RowNest& rows) {
  const auto is_dense = [&](const LoopNest::Tensor* tensor) {
    return tensor == &rows.nest.output || tensor->strides[1] == 1;
  };
  constexpr std::int64_t fewest_rows = 1024;
  return declaration.form == Declaration::Form::reduction && !declaration.indexed &&
         rows.nest.device == DeviceType::cpu && rows.is_across_rows &&
         rows.nest.sizes.size() == 2 && rows.length.is_number() && rows.length.factor() > 1 &&
         rows.length.factor() < short_line_lanes &&
         (!rows.rows.is_number() || rows.rows.factor() >= fewest_rows) &&
         std::ranges::all_of(rows.nest.tensors(), is_dense) && inputs_follow_on(rows.nest, 1, 0);
}

Plan plan_along(const Declaration& declaration, const Guard& guard) {
  Operands operands(declaration, guard);
  const std::vector<Product> sizes = operands.nest.sizes;
  const Dims dims = row_dimensions(declaration, guard, sizes);
  const bool is_row = declaration.form == Declaration::Form::row;
  Plan plan{.device = operands.nest.device, .recipe = {.in_place = is_row}};
  plan.recipe.outputs = {
      is_row ? operands.write_result(sizes, row_major(sizes.size()))
             : write_reduced_result(operands, dims, guard["keepdim"] == Value(Number::of(true)))};
  for (std::size_t dim = 0; declaration.nonempty && dim < dims.size(); ++dim) {
    if (!dims[dim]) continue;
    plan.require(
        is_less(0, Expr(sizes[dim])),
        fmt::format("{}: dimension {} is empty, so there is nothing to choose from",
                    std::ranges::find_if(declaration.schema, &Parameter::takes_tensors)->name,
                    dim));
  }
  RowNest rows = Arranger(declaration, std::move(operands.nest), dims).result();
  plan.can_specialize = has_narrow_rows(declaration, rows);
  plan.lower = [&declaration, rows = std::move(rows)](bool specialize) {
    return lower_along(declaration, rows, specialize);
  };
  return plan;
}

}  // namespace kernary
