#include "cache/guard/product.h"

#include <algorithm>

#include "cache/base/checked.h"
#include "cache/base/text.h"

namespace kernary {

Product Product::symbol(std::string name) {
  Product product;
  product.symbols_.push_back(std::move(name));
  return product;
}

Product operator*(const Product& a, const Product& b) {
  Product product(checked_multiply(a.factor_, b.factor_));
  if (product.factor_ != 0) {
    std::ranges::merge(a.symbols_, b.symbols_, std::back_inserter(product.symbols_));
  }
  return product;
}

std::vector<Product> contiguous_strides(std::span<const Product> sizes) {
  std::vector<Product> strides(sizes.size());
  Product step = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = step;
    if (sizes[dim] != 0) step = step * sizes[dim];
  }
  return strides;
}

std::string to_string(const Product& product) {
  if (product.is_number()) return std::to_string(product.factor());
  const std::string symbols = join(product.symbols(), "*", [](const std::string& symbol) {
    return is_wildcard(symbol) ? "*" : symbol;
  });
  return product.factor() == 1 ? symbols : fmt::format("{}*{}", product.factor(), symbols);
}

std::string to_string(std::span<const Product> products) {
  return "[" + join(products, ",", [](const Product& product) { return to_string(product); }) + "]";
}

}  // namespace kernary
