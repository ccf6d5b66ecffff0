#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cache/recipe/recipe.h"
#include "compiler/frontend/declaration.h"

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

/// A plan, turned into source for its device and the launches that run it.
struct Lowering {
  std::vector<Recipe::Launch> launches;
  std::string source;
  std::string summary;
  std::string templates;  ///< An embedded file that `source` needs beyond the prelude, if any.
  Expr workspace_bytes;
};

/// What the calls that match a guard need of an op. Its declaration must outlive it.
struct Plan {
  DeviceType device = DeviceType::cpu;
  Recipe recipe;  ///< Without launches or a workspace.
  /// Cannot be called on the meta device.
  std::function<Lowering(bool specialize)> lower;
  bool can_specialize = false;  ///< Whether building a size into the code would gain anything.
  DerivedSizes derived;
  std::size_t line = 0;  ///< Of the declaration.

  /// Throws the message if the condition is 0. If only a call can tell, each call is checked.
  void require(Expr condition, std::string message);
};

/// Throws if the op cannot serve every call that matches the guard, which must be bound to it.
Plan make_plan(const Declaration& declaration, const Guard& guard);

/// Throws if a call's integer is outside the range that an operand allows.
void check_range(const Recipe::Operand& operand, std::int64_t value);

}  // namespace kernary
