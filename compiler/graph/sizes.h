#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cache/guard/product.h"
#include "cache/recipe/expr.h"

namespace kernary {

/// The algebra of a graph's sizes.
///
/// The planners take a size as a `Product`, and know two sizes to be equal only if they are written
/// alike. So each formula is brought to a normal form, a polynomial, and a part that is no product
/// becomes a symbol that is named by its own text, such as "(P+T)".
class SizeTable {
 public:
  /// Lets `max(N, 0)` be N. It does nothing unless the size is one symbol.
  void assume_not_negative(const Product& size);

  /// Each of these takes the guard's symbols and the table's own.
  Product product(const Expr& formula);
  bool equal(const Product& a, const Product& b) {
    return a == b || simplified(Expr(a) - Expr(b)) == 0;
  }
  /// In normal form, over the guard's symbols alone.
  Expr simplified(const Expr& formula) { return formula_of(polynomial(formula)); }
  /// With the table's own symbols spelt out, and nothing else changed.
  [[nodiscard]] Expr expanded(const Expr& formula) const;

 private:
  using Monomial = std::vector<std::string>;  ///< Sorted, with repeats. Empty for the number 1.
  using Polynomial = std::map<Monomial, std::int64_t>;

  Polynomial polynomial(const Expr& formula);
  Polynomial apply(Expr::Operator op, const Polynomial& a, const Polynomial& b);
  /// False if that is not plain from the signs of their terms.
  [[nodiscard]] bool is_at_least(const Polynomial& a, const Polynomial& b) const;
  [[nodiscard]] Expr formula_of(const Polynomial& sum) const;

  std::map<std::string, Polynomial> sums_;
  std::map<std::string, Expr> formulas_;  ///< Of the sums, and of what is no polynomial.
  std::set<std::string> not_negative_;
};

/// Stands in for a formula's value when two must be ordered: every symbol counts as large.
long double typical_value(const Expr& formula);

}  // namespace kernary
