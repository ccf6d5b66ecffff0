#include "cache/recipe/expr_table.h"

#include <gtest/gtest.h>
#include <kernary/error.h>

#include <random>

namespace kernary::test {
namespace {

std::optional<std::int64_t> unless_it_throws(const std::function<std::int64_t()>& evaluate) {
  try {
    return evaluate();
  } catch (const Error&) {
    return std::nullopt;
  }
}

TEST(ExprTable, GivesTheValuesAndErrorsOfTheTrees) {
  std::mt19937 random(1);
  const auto symbolic = [&](const auto& self, int depth) -> Expr {
    if (depth == 0) return Expr::symbol(std::string(1, "ABC"[random() % 3]));
    Expr left = self(self, depth - 1);
    Expr right = random() % 2 == 0 ? self(self, depth - 1) : Expr(2 + (random() % 4));
    return Expr::apply(static_cast<Expr::Operator>(random() % 8), left, right);
  };
  ExprTable table;
  ExprTable::Builder builder(table);
  std::vector<std::pair<Expr, ExprTable::Id>> added;
  for (int i = 0; i < 500; ++i) {
    const Expr expr = symbolic(symbolic, i % 5);
    added.emplace_back(expr, builder.add(expr));
    const std::size_t size = table.size();
    EXPECT_EQ(builder.add(expr), added.back().second);
    EXPECT_EQ(table.size(), size);
  }
  for (const std::int64_t a : {std::int64_t{0}, std::int64_t{7}, INT64_MAX}) {
    Symbols symbols;
    symbols.set("A", a);
    symbols.set("B", 3);
    symbols.set("C", 12);
    ExprTable::Values values(table, symbols);
    for (const auto& each : added) {
      EXPECT_EQ(unless_it_throws([&] { return values[each.second]; }),
                unless_it_throws([&] { return each.first.evaluate(symbols); }));
    }
  }
}

}  // namespace
}  // namespace kernary::test
