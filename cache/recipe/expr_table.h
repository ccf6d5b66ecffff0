#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "cache/recipe/expr.h"

namespace kernary {

/// Expressions with each distinct subexpression stored once, so that it is evaluated once. The
/// launches of a graph repeat a few sizes and offsets thousands of times.
class ExprTable {
 public:
  using Id = std::uint32_t;

  /// Adds to a table, which must outlive it.
  class Builder {
   public:
    explicit Builder(ExprTable& table) : table_(table) {}
    Id add(const Expr& expr);

   private:
    ExprTable& table_;
    std::unordered_map<std::int64_t, Id> numbers_;
    std::unordered_map<std::string, Id> symbols_;
    std::unordered_map<std::uint64_t, Id> operations_;
  };

  /// The values for one call. Each is computed on demand, since one that the call does not need may
  /// overflow or divide by zero.
  class Values {
   public:
    Values(const ExprTable& table, const Symbols& symbols)
        : table_(table), symbols_(symbols), known_(table.numbers_) {}

    /// Throws where `Expr::evaluate` would.
    std::int64_t operator[](Id id) { return known_[id] ? *known_[id] : evaluate(id); }

   private:
    std::int64_t evaluate(Id id);

    const ExprTable& table_;
    const Symbols& symbols_;
    std::vector<std::optional<std::int64_t>> known_;
  };

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

 private:
  struct Node {
    std::optional<Expr::Operator> op;  ///< With none, `left` is a place in `symbols_`.
    Id left = 0;
    Id right = 0;
  };

  std::vector<Node> nodes_;
  std::vector<std::optional<std::int64_t>> numbers_;  ///< For each node, if it is a number.
  std::vector<Expr> symbols_;
};

}  // namespace kernary
