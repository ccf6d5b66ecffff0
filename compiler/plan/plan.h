#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cache/recipe/recipe.h"
#include "compiler/frontend/declaration.h"
#include "compiler/plan/foreach.h"
#include "compiler/plan/rows.h"

namespace kernary {

/// Symbols of the planner's own, for sizes that are not products of the guard's.
class DerivedSizes {
 public:
  Product add(const Expr& size);
  /// Puts each one's formula in its place.
  void expand(Recipe& recipe) const;

 private:
  std::vector<Expr> formulas_;
};

struct ShapedCall;
struct GraphPlan;

/// What the calls that match a guard need of an op, on any target.
struct Plan {
  const Declaration* declaration = nullptr;  ///< It must outlive the plan.
  DeviceType device = DeviceType::cpu;
  Recipe recipe;  ///< Without launches or a workspace.
  /// By its form: elementwise, reduction or row, foreach, and general.
  std::variant<LoopNest, RowNest, ForeachItems, std::shared_ptr<const ShapedCall>> loops;
  std::shared_ptr<const GraphPlan> graph;  ///< In place of `loops`.
  DerivedSizes derived;

  /// Throws the message if the condition is 0. If only a call can tell, each call is checked.
  void require(Expr condition, std::string message);
};

/// Throws if the op cannot serve every call that matches the guard, which must be bound to it.
Plan make_plan(const Declaration& declaration, const Guard& guard);

}  // namespace kernary
