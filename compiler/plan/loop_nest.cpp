#include "compiler/plan/loop_nest.h"

#include <algorithm>

namespace kernary {
namespace {

template <class Tensor, class Nest>
std::vector<Tensor*> tensors_of(Nest& nest) {
  std::vector<Tensor*> tensors;
  for (auto& output : nest.outputs) tensors.push_back(&output);
  for (auto& input : nest.inputs) {
    if (auto* tensor = std::get_if<LoopNest::Tensor>(&input.value)) tensors.push_back(tensor);
  }
  return tensors;
}

bool is_strided(const Product& stride) { return stride != 0 && stride != 1; }

}  // namespace

std::vector<LoopNest::Tensor*> LoopNest::tensors() { return tensors_of<Tensor>(*this); }
std::vector<const LoopNest::Tensor*> LoopNest::tensors() const {
  return tensors_of<const Tensor>(*this);
}

std::vector<const LoopNest::Tensor*> LoopNest::input_tensors() const {
  std::vector<const Tensor*> all = tensors();
  all.erase(all.begin(), all.begin() + std::ssize(outputs));
  return all;
}

Product LoopNest::count(std::size_t first) const {
  return product_of(std::span(sizes).subspan(first));
}

void LoopNest::select(const Order& order) {
  const auto select_from = [&](std::vector<Product>& values) {
    std::vector<Product> selected;
    for (const std::size_t dim : order) selected.push_back(values[dim]);
    values = std::move(selected);
  };
  select_from(sizes);
  for (Tensor* tensor : tensors()) select_from(tensor->strides);
}

Order LoopNest::coalesce(const Order& order, std::span<const Product> also) {
  std::vector<std::span<const Product>> all_strides;
  for (const Tensor* tensor : tensors()) all_strides.emplace_back(tensor->strides);
  if (!also.empty()) all_strides.push_back(also);
  Order kept;
  for (const std::size_t dim : order) {
    if (sizes[dim] == 1) continue;
    const auto follows_on = [&](std::span<const Product> strides) {
      return strides[dim] == strides[kept.back()] * sizes[kept.back()];
    };
    if (!kept.empty() && std::ranges::all_of(all_strides, follows_on)) {
      sizes[kept.back()] = sizes[kept.back()] * sizes[dim];
    } else {
      kept.push_back(dim);
    }
  }
  return kept;
}

void simplify_loops(LoopNest& nest) {
  if (const Product count = nest.count(); count == 0 || count == 1) {
    // No stride matters, so take the kernel that a larger contiguous call would have.
    for (LoopNest::Tensor* tensor : nest.tensors()) tensor->strides = {1};
    nest.sizes = {count};
    return;
  }
  nest.select(nest.coalesce(memory_order(nest.outputs.front().strides)));
}

bool bring_transposed_loop_inward(LoopNest& nest) {
  for (const LoopNest::Tensor* tensor : nest.input_tensors()) {
    const auto dense = std::ranges::find(tensor->strides, Product(1));
    if (!is_strided(tensor->strides[0]) || dense == tensor->strides.end()) continue;
    const std::size_t across = dense - tensor->strides.begin();
    Order order = {0, across};
    for (std::size_t dim = 1; dim < nest.sizes.size(); ++dim) {
      if (dim != across) order.push_back(dim);
    }
    nest.select(order);
    return true;
  }
  return false;
}

bool is_transposed(const LoopNest::Tensor& tensor) {
  return tensor.source.source == Recipe::Operand::Source::tensor && tensor.strides.size() > 1 &&
         is_strided(tensor.strides[0]) && tensor.strides[1] == 1;
}

}  // namespace kernary
