#include "compiler/plan/layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace kernary {
namespace {

/// Stands in for a size or stride when two are compared.
long double magnitude(const Product& product) {
  constexpr long double typical_symbol = 1 << 20;
  long double value = std::abs(static_cast<long double>(product.factor()));
  for (std::size_t i = 0; i < product.symbols().size(); ++i) value *= typical_symbol;
  return value;
}

bool is_dense(const Layout& layout) { return is_dense_in(layout, memory_order(layout.strides)); }

/// Positive if `a` should be the slower dimension, negative if `b`, 0 if no operand has a view.
int compare_dimensions(std::span<const std::vector<Product>> operands,
                       std::span<const Product> sizes, std::size_t a, std::size_t b) {
  for (const std::vector<Product>& strides : operands) {
    const long double stride_a = magnitude(strides[a]);
    const long double stride_b = magnitude(strides[b]);
    if (stride_a == 0 || stride_b == 0) continue;
    if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
    if (magnitude(sizes[a]) > magnitude(sizes[b])) return 1;
  }
  return 0;
}

/// An insertion sort that looks past undecided pairs. They make the result depend on the algorithm.
Order sort_dimensions(std::span<const std::vector<Product>> operands,
                      std::span<const Product> sizes) {
  Order order = row_major(sizes.size());
  for (std::size_t next = 1; next < order.size(); ++next) {
    std::size_t moving = next;
    for (std::size_t earlier = next; earlier-- > 0;) {
      const int verdict = compare_dimensions(operands, sizes, order[earlier], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[earlier], order[std::exchange(moving, earlier)]);
    }
  }
  return order;
}

}  // namespace

Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

bool is_dense_in(const Layout& layout, const Order& order) {
  const std::vector<Product> dense = dense_strides(layout.sizes, order);
  return std::ranges::all_of(order, [&](std::size_t dim) {
    return layout.sizes[dim] == 1 || layout.strides[dim] == dense[dim];
  });
}

std::vector<Product> broadcast_strides(const Layout& operand, std::span<const Product> sizes) {
  std::vector<Product> strides(sizes.size(), 0);
  const std::size_t added = sizes.size() - operand.sizes.size();
  for (std::size_t dim = 0; dim < operand.sizes.size(); ++dim) {
    if (operand.sizes[dim] == sizes[added + dim]) strides[added + dim] = operand.strides[dim];
  }
  return strides;
}

Order result_order(std::span<const Layout> operands, std::span<const Product> sizes) {
  const auto all = [&](auto holds) { return std::ranges::all_of(operands, holds); };
  if (all([&](const Layout& each) { return std::ranges::equal(each.sizes, sizes); })) {
    std::vector<Order> usual = {row_major(sizes.size())};
    if (sizes.size() == 4) usual.push_back({1, 3, 2, 0});  // Channels last.
    for (const Order& order : usual) {
      if (all([&](const Layout& each) { return is_dense_in(each, order); })) return order;
    }
    const Layout& first = operands.front();
    if (is_dense(first) && all([&](const Layout& each) { return each.strides == first.strides; })) {
      return memory_order(first.strides);
    }
  }
  std::vector<std::vector<Product>> strides;
  for (const Layout& operand : operands) strides.push_back(broadcast_strides(operand, sizes));
  return sort_dimensions(strides, sizes);
}

Layout converted(const Layout& operand) {
  if (is_dense(operand)) return operand;
  const Order order = sort_dimensions({&operand.strides, 1}, operand.sizes);
  return {operand.sizes, dense_strides(operand.sizes, order)};
}

Order memory_order(std::span<const Product> strides) {
  Order order = row_major(strides.size());
  std::ranges::stable_sort(order, {}, [&](std::size_t dim) { return magnitude(strides[dim]); });
  return order;
}

std::vector<Product> dense_strides(std::span<const Product> sizes, const Order& order) {
  std::vector<Product> strides(sizes.size());
  Product step = 1;
  for (const std::size_t dim : order) {
    strides[dim] = step;
    if (sizes[dim] != 0) step = step * sizes[dim];
  }
  return strides;
}

Product product_of(std::span<const Product> sizes) {
  Product product = 1;
  for (const Product& size : sizes) product = product * size;
  return product;
}

}  // namespace kernary
