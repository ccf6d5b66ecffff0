#pragma once

#include <span>
#include <vector>

#include "cache/guard/product.h"

// How PyTorch's TensorIterator lays out a result. With symbols, it is the layout that a call with
// large sizes would get.

namespace kernary {

struct Layout {
  std::vector<Product> sizes;
  std::vector<Product> strides;
};

/// Dimensions, fastest first.
using Order = std::vector<std::size_t>;

/// The strides of an operand as seen from a result of these sizes: 0 where it is broadcast.
std::vector<Product> broadcast_strides(const Layout& operand, std::span<const Product> sizes);

/// The order of a result that is laid out like its operands. The first has the first say.
Order result_order(std::span<const Layout> operands, std::span<const Product> sizes);

/// The layout of a converted copy, which PyTorch makes of a CPU operand that is promoted.
Layout converted(const Layout& operand);

bool is_dense_in(const Layout& layout, const Order& order);
Order row_major(std::size_t rank);
/// Of a batch of images.
inline Order channels_last_order() { return {1, 3, 2, 0}; }

/// The order of the strides' magnitudes.
Order memory_order(std::span<const Product> strides);

std::vector<Product> dense_strides(std::span<const Product> sizes, const Order& order);

Product product_of(std::span<const Product> sizes);

}  // namespace kernary
