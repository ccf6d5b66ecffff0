#include "cache/recipe/expr_table.h"

namespace kernary {

ExprTable::Id ExprTable::Builder::add(const Expr& expr) {
  const auto intern = [&](auto& known, const auto& key, const Node& node) {
    const auto [place, is_new] = known.try_emplace(key, static_cast<Id>(table_.size()));
    if (!is_new) return place->second;
    table_.nodes_.push_back(node);
    table_.numbers_.push_back(expr.is_number() ? std::optional(expr.number()) : std::nullopt);
    if (!expr.symbol_name().empty()) table_.symbols_.push_back(expr);
    return place->second;
  };
  if (expr.is_number()) return intern(numbers_, expr.number(), {});
  if (expr.operands().empty()) {
    return intern(symbols_, expr.symbol_name(), {{}, static_cast<Id>(symbols_.size())});
  }
  const Node node{expr.op(), add(expr.operands()[0]), add(expr.operands()[1])};
  // 28 bits are enough for an id: so many expressions would take 20 GB.
  const std::uint64_t key =
      (static_cast<std::uint64_t>(expr.op()) << 56) | (std::uint64_t{node.left} << 28) | node.right;
  return intern(operations_, key, node);
}

std::int64_t ExprTable::Values::evaluate(Id id) {
  const auto& [op, left, right] = table_.nodes_[id];
  known_[id] = op ? Expr::compute(*op, (*this)[left], (*this)[right])
                  : table_.symbols_[left].evaluate(symbols_);
  return *known_[id];
}

}  // namespace kernary
