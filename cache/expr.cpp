#include "cache/expr.h"

#include <algorithm>

#include "cache/checked.h"
#include "cache/text.h"

namespace kernary {
namespace {

std::int64_t compute(Expr::Operator op, std::int64_t a, std::int64_t b) {
  using enum Expr::Operator;
  if ((op == ceil_divide || op == modulo) && b <= 0) fail("a recipe divides by {}", b);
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
  Expr expr;
  expr.op_ = op;
  expr.operands_.push_back(std::move(a));
  expr.operands_.push_back(std::move(b));
  return expr;
}

std::int64_t Expr::evaluate_symbolic(const Symbols& symbols) const {
  if (!operands_.empty()) {
    return compute(op_, operands_[0].evaluate(symbols), operands_[1].evaluate(symbols));
  }
  if (const std::int64_t* value = symbols.find(symbol_)) return *value;
  fail("a recipe uses the symbol {}, which its guard lacks", symbol_);
}

}  // namespace kernary
