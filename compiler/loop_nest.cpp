#include "compiler/loop_nest.h"

#include <algorithm>

#include "compiler/layout.h"

namespace kernary {
namespace {

/// Keeps just these loops, in this order.
void select_loops(Plan& plan, const Order& order) {
  const auto select = [&](std::vector<Product>& values) {
    std::vector<Product> selected;
    for (const std::size_t dim : order) selected.push_back(values[dim]);
    values = std::move(selected);
  };
  select(plan.sizes);
  for (Plan::Tensor* tensor : plan.tensors()) select(tensor->strides);
}

bool is_strided(const Product& stride) { return stride != 0 && stride != 1; }

}  // namespace

void simplify_loops(Plan& plan) {
  const std::vector<Plan::Tensor*> tensors = plan.tensors();
  if (const Product count = plan.count(); count == 0 || count == 1) {
    // No stride matters, so take the kernel that a larger contiguous call would have.
    for (Plan::Tensor* tensor : tensors) tensor->strides = {1};
    plan.sizes = {count};
    return;
  }
  Order kept;
  for (const std::size_t dim : memory_order(plan.output.strides)) {
    if (plan.sizes[dim] == 1) continue;
    const auto follows_on = [&](const Plan::Tensor* tensor) {
      return tensor->strides[dim] == tensor->strides[kept.back()] * plan.sizes[kept.back()];
    };
    if (!kept.empty() && std::ranges::all_of(tensors, follows_on)) {
      plan.sizes[kept.back()] = plan.sizes[kept.back()] * plan.sizes[dim];
    } else {
      kept.push_back(dim);
    }
  }
  select_loops(plan, kept);
}

bool bring_transposed_loop_inward(Plan& plan) {
  for (const Plan::Tensor* tensor : plan.tensors()) {
    const auto dense = std::ranges::find(tensor->strides, Product(1));
    if (tensor == &plan.output || !is_strided(tensor->strides[0]) ||
        dense == tensor->strides.end()) {
      continue;
    }
    const std::size_t across = dense - tensor->strides.begin();
    Order order = {0, across};
    for (std::size_t dim = 1; dim < plan.sizes.size(); ++dim) {
      if (dim != across) order.push_back(dim);
    }
    select_loops(plan, order);
    return true;
  }
  return false;
}

bool is_transposed(const Plan::Tensor& tensor) {
  return tensor.source.source == Recipe::Operand::Source::tensor && tensor.strides.size() > 1 &&
         is_strided(tensor.strides[0]) && tensor.strides[1] == 1;
}

}  // namespace kernary
