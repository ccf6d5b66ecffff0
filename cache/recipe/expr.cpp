#include "cache/recipe/expr.h"

#include <algorithm>
#include <map>

#include "cache/base/checked.h"
#include "cache/base/limits.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

Expr balanced_sum(std::span<Expr> terms) {
  if (terms.size() < 2) return terms.empty() ? 0 : std::move(terms.front());
  const std::size_t half = terms.size() / 2;
  return balanced_sum(terms.first(half)) + balanced_sum(terms.subspan(half));
}

}  // namespace

void Symbols::set_among_many(std::string_view name, std::int64_t value) {
  if (!others_) others_.emplace();
  others_->emplace(name, value);
}

const std::int64_t* Symbols::find_among_many(std::string_view name) const {
  const auto found = others_->find(name);
  return found == others_->end() ? nullptr : &found->second;
}

Expr::Expr(const Product& product) : number_(product.factor()) {
  for (const std::string& name : product.symbols()) *this = *this * symbol(name);
}

Expr Expr::symbol(std::string name) {
  Expr expr;
  expr.symbol_ = std::move(name);
  return expr;
}

std::int64_t Expr::compute(Operator op, std::int64_t a, std::int64_t b) {
  using enum Operator;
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
    case equal:
      return a == b ? 1 : 0;
  }
  return 0;
}

Expr Expr::apply(Operator op, Expr a, Expr b) {
  if (a.is_number() && b.is_number()) return compute(op, a.number_, b.number_);
  if (op == Operator::multiply && (a == 1 || b == 0)) return b;
  if (op == Operator::multiply && (b == 1 || a == 0)) return a;
  if (op == Operator::add && (a == 0 || b == 0)) return a == 0 ? b : a;
  if (op == Operator::ceil_divide && b == 1) return a;
  Expr expr;
  expr.op_ = op;
  expr.depth_ = std::max(a.depth_, b.depth_) + 1;
  limits::expression_depth.check(expr.depth_);
  expr.operands_.reserve(2);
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
Expr min(Expr a, Expr b) { return Expr::apply(Expr::Operator::min, std::move(a), std::move(b)); }
Expr max(Expr a, Expr b) { return Expr::apply(Expr::Operator::max, std::move(a), std::move(b)); }
Expr is_less(Expr a, Expr b) {
  return a == b ? 0 : Expr::apply(Expr::Operator::less, std::move(a), std::move(b));
}
Expr is_equal(Expr a, Expr b) {
  return a == b ? 1 : Expr::apply(Expr::Operator::equal, std::move(a), std::move(b));
}

Expr sum_of(std::span<const Expr> terms) {
  std::int64_t constant = 0;
  std::map<std::string_view, std::int64_t> counts;
  std::vector<Expr> gathered;
  for (const Expr& term : terms) {
    if (term.is_number()) {
      constant = checked_add(constant, term.number());
    } else if (term.operands().empty()) {
      ++counts[term.symbol_name()];
    } else {
      gathered.push_back(term);
    }
  }
  for (const auto& [name, count] : counts)
    gathered.push_back(Expr::symbol(std::string(name)) * count);
  return balanced_sum(gathered) + constant;
}

std::int64_t Expr::evaluate_symbolic(const Symbols& symbols) const {
  if (!operands_.empty()) {
    return compute(op_, operands_[0].evaluate(symbols), operands_[1].evaluate(symbols));
  }
  if (const std::int64_t* value = symbols.find(symbol_)) return *value;
  fail("a recipe uses the symbol {}, which its guard lacks", symbol_);
}

}  // namespace kernary
