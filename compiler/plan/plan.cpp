#include "compiler/plan/plan.h"

#include "cache/base/text.h"
#include "compiler/graph/graph_plan.h"
#include "compiler/plan/forms.h"

namespace kernary {
namespace {

/// No guard's symbol starts with it.
constexpr char derived_mark = '+';

Plan plan_form(const Declaration& declaration, const Guard& guard) {
  using enum Declaration::Form;
  if (declaration.form == graph) return plan_graph(declaration, guard);
  if (declaration.form == general) return plan_general(declaration, guard);
  Plan plan = declaration.form == elementwise ? plan_elementwise(declaration, guard)
              : declaration.form == foreach   ? plan_foreach(declaration, guard)
                                              : plan_rows(declaration, guard);
  for (const Recipe::Check& check : declaration.checks) {
    plan.require(check.condition.substituted([&](const std::string& name) {
      return number_for(*declaration.parameter(name), guard[name]);
    }),
                 check.message);
  }
  return plan;
}

}  // namespace

Product DerivedSizes::add(const Expr& size) {
  if (size.is_number()) return size.number();
  if (!size.symbol_name().empty()) return Product::symbol(size.symbol_name());
  formulas_.push_back(size);
  return Product::symbol(derived_mark + std::to_string(formulas_.size() - 1));
}

void DerivedSizes::expand(Recipe& recipe) const {
  if (formulas_.empty()) return;
  change_expressions(recipe, [&](Expr& expr) {
    expr = expr.substituted([&](const std::string& name) {
      return name.starts_with(derived_mark) ? formulas_.at(std::stoul(name.substr(1)))
                                            : Expr::symbol(name);
    });
  });
}

void Plan::require(Expr condition, std::string message) {
  if (condition == 0) fail("{}", message);
  if (!condition.is_number()) recipe.checks.push_back({std::move(condition), std::move(message)});
}

Plan make_plan(const Declaration& declaration, const Guard& guard) {
  try {
    if (guard[out_name].is<Number>()) fail("out must be a tensor, not a number");
    Plan plan = plan_form(declaration, guard);
    plan.recipe.errors = declaration.errors;
    plan.declaration = &declaration;
    plan.derived.expand(plan.recipe);
    return plan;
  } catch (const Error& error) {
    fail_within(guard.op, error);
  }
}

}  // namespace kernary
