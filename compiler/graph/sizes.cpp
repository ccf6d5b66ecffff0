#include "compiler/graph/sizes.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>
#include <optional>
#include <ranges>

#include "cache/base/checked.h"
#include "cache/base/limits.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

using Factors = std::vector<std::string>;
using Terms = std::map<Factors, std::int64_t>;

void add_term(Terms& sum, const Factors& factors, std::int64_t coefficient) {
  sum[factors] = checked_add(sum[factors], coefficient);
  if (sum[factors] == 0) sum.erase(factors);
  limits::expression_depth.check(sum.size());
}

Terms plus(Terms a, const Terms& b, std::int64_t scale = 1) {
  for (const auto& [factors, each] : b) add_term(a, factors, checked_multiply(each, scale));
  return a;
}

Terms times(const Terms& a, const Terms& b) {
  Terms product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Factors both;
      std::ranges::merge(left, right, std::back_inserter(both));
      limits::factors.check(both.size());
      add_term(product, both, checked_multiply(left_coefficient, right_coefficient));
    }
  }
  return product;
}

Terms number_terms(std::int64_t value) { return value == 0 ? Terms() : Terms{{{}, value}}; }

std::optional<std::int64_t> number_in(const Terms& sum) {
  if (sum.empty()) return 0;
  return sum.size() == 1 && sum.contains({}) ? std::optional(sum.at({})) : std::nullopt;
}

/// The terms that a monomial divides, divided by it; and the others.
std::pair<Terms, Terms> divided(const Terms& sum, const Factors& divisor, std::int64_t scale) {
  Terms quotient;
  Terms rest;
  for (const auto& [factors, coefficient] : sum) {
    if (coefficient % scale != 0 || !std::ranges::includes(factors, divisor)) {
      rest[factors] = coefficient;
      continue;
    }
    Factors left;
    std::ranges::set_difference(factors, divisor, std::back_inserter(left));
    quotient[left] = coefficient / scale;
  }
  return {quotient, rest};
}

/// `ceil_div(a, b)` or `a % b`, if that is a polynomial.
std::optional<Terms> exact_division(Expr::Operator op, const Terms& a, const Terms& b) {
  if (b.size() != 1 || b.begin()->second < 0) return std::nullopt;
  const auto& [divisor, scale] = *b.begin();
  const auto [quotient, rest] = divided(a, divisor, scale);
  const auto remainder = number_in(rest);
  if (!remainder) return std::nullopt;
  if (op == Expr::Operator::modulo) return remainder == 0 ? std::optional(Terms()) : std::nullopt;
  if (divisor.empty()) return plus(quotient, number_terms(ceil_divide(*remainder, scale).number()));
  // Rounding down is written as ceil_div(a + 1, b) - 1.
  return remainder == 1 ? std::optional(plus(quotient, rest)) : std::nullopt;
}

std::string text_of(const Terms& sum) {
  std::string text;
  for (const auto& [factors, coefficient] : std::views::reverse(sum)) {
    if (!text.empty() && coefficient > 0) text += "+";
    if (factors.empty() || coefficient != 1) {
      text += fmt::format("{}{}", coefficient, factors.empty() ? "" : "*");
    }
    text += fmt::format("{}", fmt::join(factors, "*"));
  }
  return text.empty() ? "0" : text;
}

std::string_view function_name(Expr::Operator op) {
  using enum Expr::Operator;
  constexpr auto names =
      std::to_array<std::pair<Expr::Operator, std::string_view>>({{ceil_divide, "ceil_div"},
                                                                  {modulo, "mod"},
                                                                  {min, "min"},
                                                                  {max, "max"},
                                                                  {less, "less"},
                                                                  {equal, "equal"}});
  return std::ranges::find(names, op, [](const auto& named) { return named.first; })->second;
}

}  // namespace

SizeTable::Polynomial SizeTable::polynomial(const Expr& formula) {
  if (formula.is_number()) return number_terms(formula.number());
  if (!formula.operands().empty()) {
    return apply(formula.op(), polynomial(formula.operands()[0]),
                 polynomial(formula.operands()[1]));
  }
  const auto sum = sums_.find(formula.symbol_name());
  return sum != sums_.end() ? sum->second : Polynomial{{{formula.symbol_name()}, 1}};
}

SizeTable::Polynomial SizeTable::apply(Expr::Operator op, const Polynomial& a,
                                       const Polynomial& b) {
  using Operator = Expr::Operator;
  if (op == Operator::add) return plus(a, b);
  if (op == Operator::multiply) return times(a, b);
  if (op == Operator::ceil_divide || op == Operator::modulo) {
    if (auto exact = exact_division(op, a, b)) return *exact;
  } else if (const auto gap = number_in(plus(a, b, -1))) {
    const Terms folded = number_terms(Expr::apply(op, *gap, 0).number());
    return op == Operator::min || op == Operator::max ? plus(b, folded) : folded;
  } else if (op == Operator::less) {
    if (is_at_least(a, b)) return {};
    if (is_at_least(b, plus(a, number_terms(1)))) return number_terms(1);
  } else if (op != Operator::equal) {
    if (is_at_least(a, b)) return op == Operator::max ? a : b;
    if (is_at_least(b, a)) return op == Operator::max ? b : a;
  }
  const Expr formula = Expr::apply(op, formula_of(a), formula_of(b));
  if (formula.is_number()) return number_terms(formula.number());
  const std::string name = fmt::format("{}({},{})", function_name(op), text_of(a), text_of(b));
  limits::declaration_bytes.check(name.size());
  formulas_.emplace(name, formula);
  const int not_negative = int{is_at_least(a, {})} + int{is_at_least(b, {})};
  if (op == Operator::less || op == Operator::equal ||
      not_negative >= (op == Operator::max ? 1 : 2)) {
    not_negative_.insert(name);
  }
  return {{{name}, 1}};
}

bool SizeTable::is_at_least(const Polynomial& a, const Polynomial& b) const {
  return std::ranges::all_of(plus(a, b, -1), [&](const auto& term) {
    return term.second > 0 && std::ranges::all_of(term.first, [&](const std::string& name) {
             return not_negative_.contains(name);
           });
  });
}

void SizeTable::assume_not_negative(const Product& size) {
  if (size.factor() > 0 && size.symbols().size() == 1) not_negative_.insert(size.symbols().front());
}

Expr SizeTable::formula_of(const Polynomial& sum) const {
  std::vector<Expr> terms;
  for (const auto& [factors, coefficient] : sum) {
    Expr& term = terms.emplace_back(coefficient);
    for (const std::string& name : factors) term = term * expanded(Expr::symbol(name));
  }
  return sum_of(terms);
}

Expr SizeTable::expanded(const Expr& formula) const {
  return formula.substituted([&](const std::string& name) {
    const auto own = formulas_.find(name);
    return own != formulas_.end() ? own->second : Expr::symbol(name);
  });
}

Product SizeTable::product(const Expr& formula) {
  const Polynomial sum = polynomial(formula);
  if (const auto number = number_in(sum)) return *number;
  // What the terms have in common is taken out, so that 2*(P+T) is twice (P+T).
  Monomial common = sum.begin()->first;
  std::int64_t scale = 0;
  for (const auto& [factors, coefficient] : sum) {
    Monomial both;
    std::ranges::set_intersection(common, factors, std::back_inserter(both));
    common = std::move(both);
    scale = std::gcd(scale, coefficient);
  }
  Product result = scale;
  for (const std::string& name : common) result = result * Product::symbol(name);
  const Polynomial rest = divided(sum, common, scale).first;
  if (number_in(rest) == 1) return result;
  const std::string name = "(" + text_of(rest) + ")";
  formulas_.emplace(name, formula_of(rest));
  sums_.emplace(name, rest);
  return result * Product::symbol(name);
}

long double typical_value(const Expr& formula) {
  constexpr long double typical_symbol = 64;
  if (formula.operands().empty()) return formula.is_number() ? formula.number() : typical_symbol;
  const long double a = typical_value(formula.operands()[0]);
  const long double b = typical_value(formula.operands()[1]);
  switch (formula.op()) {
    case Expr::Operator::add:
      return a + b;
    case Expr::Operator::multiply:
      return a * b;
    case Expr::Operator::ceil_divide:
      return a / std::max(b, 1.0L);
    case Expr::Operator::min:
      return std::min(a, b);
    case Expr::Operator::max:
      return std::max(a, b);
    default:
      return 1;
  }
}

}  // namespace kernary
