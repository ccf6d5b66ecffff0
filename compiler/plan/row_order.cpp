#include "compiler/plan/row_order.h"

#include <algorithm>
#include <iterator>
#include <ranges>

namespace kernary {
namespace {

class StrideKeys {
 public:
  explicit StrideKeys(const LoopNest& nest) : nest_(nest), inputs_(nest.input_tensors()) {}

  /// The order that a call with large sizes would have.
  void sort_by_guess(Order& dims) const {
    std::vector<Product> largest;
    // Reversed, because `memory_order` puts the last of equal strides first.
    for (const std::size_t dim : std::views::reverse(dims)) {
      const std::vector<Product> strides = strides_of(dim);
      largest.push_back(strides[memory_order(strides).back()]);
    }
    Order sorted;
    for (const std::size_t i : memory_order(largest)) sorted.push_back(dims[dims.size() - 1 - i]);
    dims = std::move(sorted);
  }

  /// Whether `a` comes before `b` in every call where it matters.
  [[nodiscard]] bool always_precedes(std::size_t a, std::size_t b) const {
    const std::vector<Product> others = strides_of(b);
    return std::ranges::all_of(strides_of(a), [&](const Product& own) {
      return std::ranges::any_of(others, [&](const Product& other) {
        return a > b ? is_at_most(own, other) : is_below(own, nest_.sizes[a], other);
      });
    });
  }

  /// 1 in a call where `a` comes before `b`, and else 0.
  [[nodiscard]] Expr precedes(std::size_t a, std::size_t b) const {
    return is_less(key(a), key(b) + (a > b ? 1 : 0));
  }

 private:
  /// With 1 in place of 0.
  [[nodiscard]] std::vector<Product> strides_of(std::size_t dim) const {
    std::vector<Product> strides = {1};
    for (const LoopNest::Tensor* input : inputs_) {
      if (input->strides[dim] != 0) strides.push_back(input->strides[dim]);
    }
    return strides;
  }

  [[nodiscard]] Expr key(std::size_t dim) const {
    Expr largest = 1;
    for (const Product& stride : strides_of(dim)) {
      largest = max(largest, max(Expr(stride), Expr(stride) * -1));
    }
    return largest;
  }

  /// A symbol that is part of a size is positive whenever there is an element to reduce.
  [[nodiscard]] bool are_sizes(const std::vector<std::string>& symbols) const {
    return std::ranges::all_of(symbols, [&](const std::string& name) {
      return std::ranges::any_of(nest_.sizes, [&](const Product& size) {
        return std::ranges::binary_search(size.symbols(), name);
      });
    });
  }

  [[nodiscard]] static std::uint64_t magnitude_of(const Product& product) {
    const auto bits = static_cast<std::uint64_t>(product.factor());
    return product.factor() < 0 ? -bits : bits;
  }

  /// Whether the symbols of `b` are those of `a` and some sizes.
  [[nodiscard]] bool divides_symbols(const Product& a, const Product& b) const {
    std::vector<std::string> extra;
    std::ranges::set_difference(b.symbols(), a.symbols(), std::back_inserter(extra));
    return std::ranges::includes(b.symbols(), a.symbols()) && are_sizes(extra);
  }

  [[nodiscard]] bool is_at_most(const Product& a, const Product& b) const {
    return a == 1 || (divides_symbols(a, b) && magnitude_of(a) <= magnitude_of(b));
  }

  /// A dimension of size 1 may stand anywhere, so `size` counts as 2 at least.
  [[nodiscard]] bool is_below(const Product& a, const Product& size, const Product& b) const {
    if (!are_sizes(a.symbols())) return false;
    if (divides_symbols(a, b) && magnitude_of(a) < magnitude_of(b)) return true;
    return !size.is_number() && is_at_most(a * size, b);
  }

  const LoopNest& nest_;
  std::vector<const LoopNest::Tensor*> inputs_;
};

/// Makes loop `dims[i]` stand for whichever dimension is the i-th in each call.
void sort_in_recipe(RowNest& rows, const Order& dims, const StrideKeys& keys,
                    DerivedSizes& derived) {
  std::vector<Expr> places;
  for (const std::size_t dim : dims) {
    std::vector<Expr> earlier;
    for (const std::size_t other : dims) {
      if (other != dim) earlier.push_back(keys.precedes(other, dim));
    }
    places.push_back(sum_of(earlier));
  }
  const auto permute = [&](std::vector<Product>& values) {
    const std::vector<Product> before = values;
    for (std::size_t place = 0; place < dims.size(); ++place) {
      std::vector<Expr> terms;
      for (std::size_t i = 0; i < dims.size(); ++i) {
        terms.push_back(is_equal(places[i], static_cast<std::int64_t>(place)) *
                        Expr(before[dims[i]]));
      }
      values[dims[place]] = derived.add(sum_of(terms));
    }
  };
  permute(rows.nest.sizes);
  permute(rows.index_strides);
  for (LoopNest::Tensor* tensor : rows.nest.tensors()) permute(tensor->strides);
}

}  // namespace

void sort_by_strides(RowNest& rows, Order& dims, DerivedSizes& derived) {
  const StrideKeys keys(rows.nest);
  keys.sort_by_guess(dims);
  for (auto first = dims.begin(); first != dims.end(); ++first) {
    const auto follows = [&](std::size_t dim) { return keys.always_precedes(*first, dim); };
    if (!std::all_of(first + 1, dims.end(), follows)) {
      return sort_in_recipe(rows, dims, keys, derived);
    }
  }
}

}  // namespace kernary
