#pragma once

#include <deque>
#include <string>
#include <vector>

#include "runtime/dispatch/launch_plan.h"
#include "runtime/jit/code.h"

namespace kernary::test {

/// Makes plans from a recipe that a test writes, for calls whose arguments are all named.
struct PlanBuilder {
  using Source = Recipe::Operand::Source;

  /// Adds a launch of the function `k` in a new artifact.
  Recipe::Launch& add_launch(const std::string& target, const std::string& image,
                             std::vector<Recipe::Operand> operands) {
    Artifact artifact;
    artifact.key = std::to_string(std::hash<std::string>()(image));
    artifact.target = target;
    artifact.image = image;
    Recipe::Launch& launch = recipe.launches.emplace_back();
    launch.function = "k";
    launch.operands = std::move(operands);
    launch.artifact = artifacts.size();
    artifacts.push_back(&codes.emplace_back(artifact));
    return launch;
  }

  [[nodiscard]] LaunchPlan plan(const std::vector<Argument>& arguments) const {
    Binding call{Arguments(arguments).to_guard("op"), 0, {}};
    for (std::size_t i = 0; i < arguments.size(); ++i) call.origins.emplace_back(i);
    const LoadedEntry loaded{artifacts, weights};
    return {call, recipe, symbols, &loaded, std::nullopt};
  }

  std::vector<Tensor> run(const std::vector<Argument>& arguments) const {
    return plan(arguments).run_all(Arguments(arguments), host);
  }

  Recipe recipe;
  Symbols symbols;
  std::span<const std::byte> weights;
  std::vector<const Code*> artifacts;
  std::deque<Code> codes;
  Host host{CacheOptions{}};
};

}  // namespace kernary::test
