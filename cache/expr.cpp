#include "cache/expr.h"

#include <algorithm>

#include "cache/checked.h"
#include "cache/text.h"

namespace kernary {
namespace {

std::int64_t compute(Expr::Operator op, std::int64_t a, std::int64_t b) {
  using enum Expr::Operator;
  if ((op == ceil_divide || op == modulo) && b <= 0)
    fail("a size is divided by {}; the op needs a check that its divisor is positive", b);
  switch (op) {
    case add:
      return checked_add(a, b);
    case multiply:
      return checked_multiply(a, b);
    case ceil_divide:
      return (a / b) + (a % b > 0 ? 1 : 0);
    case modulo:
      return a % b;
    case min:
      return std::min(a, b);
    case max:
      return std::max(a, b);
    case less:
      return a < b ? 1 : 0;
  }
  return 0;
}

}  // namespace

Expr::Expr(const Product& product) : number_(product.factor()) {
  for (const std::string& name : product.symbols()) *this = *this * symbol(name);
}

Expr Expr::symbol(std::string name) {
  Expr expr;
  expr.symbol_ = std::move(name);
  return expr;
}

Expr Expr::apply(Operator op, Expr a, Expr b) {
  if (a.is_number() && b.is_number()) return compute(op, a.number_, b.number_);
  if (op == Operator::multiply && (a == 1 || b == 0)) return b;
  if (op == Operator::multiply && (b == 1 || a == 0)) return a;
  if (op == Operator::add && (a == 0 || b == 0)) return a == 0 ? b : a;
  if (op == Operator::ceil_divide && b == 1) return a;
  Expr expr;
  expr.op_ = op;
  expr.operands_.push_back(std::move(a));
  expr.operands_.push_back(std::move(b));
  return expr;
}

Expr Expr::substituted(const std::function<Expr(const std::string&)>& replace) const {
  if (operands_.empty()) return is_number() ? *this : replace(symbol_);
  return apply(op_, operands_[0].substituted(replace), operands_[1].substituted(replace));
}

Expr ceil_divide(Expr a, Expr b) {
  return Expr::apply(Expr::Operator::ceil_divide, std::move(a), std::move(b));
}
Expr smaller(Expr a, Expr b) {
  return Expr::apply(Expr::Operator::min, std::move(a), std::move(b));
}
Expr larger(Expr a, Expr b) { return Expr::apply(Expr::Operator::max, std::move(a), std::move(b)); }
Expr is_less(Expr a, Expr b) {
  return a == b ? 0 : Expr::apply(Expr::Operator::less, std::move(a), std::move(b));
}
Expr is_equal(const Expr& a, const Expr& b) { return is_less(is_less(a, b) + is_less(b, a), 1); }

Expr sum_of(std::span<const Expr> terms) {
  if (terms.size() < 2) return terms.empty() ? 0 : terms.front();
  return sum_of(terms.first(terms.size() / 2)) + sum_of(terms.subspan(terms.size() / 2));
}

std::int64_t Expr::evaluate_symbolic(const Symbols& symbols) const {
  if (!operands_.empty()) {
    return compute(op_, operands_[0].evaluate(symbols), operands_[1].evaluate(symbols));
  }
  if (const std::int64_t* value = symbols.find(symbol_)) return *value;
  fail("a recipe uses the symbol {}, which its guard lacks", symbol_);
}

}  // namespace kernary
