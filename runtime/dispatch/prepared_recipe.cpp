#include "runtime/dispatch/prepared_recipe.h"

#include "cache/base/fork.h"
#include "cache/store/weights_file.h"

namespace kernary {
namespace {

std::array<ExprTable::Id, 7> add_geometry(const Recipe::Launch& launch, ExprTable::Builder& table) {
  if (const auto* range = std::get_if<Recipe::Range>(&launch.geometry)) {
    return {table.add(range->units), table.add(range->grain)};
  }
  const auto& [blocks, threads, shared_bytes] = std::get<Recipe::Grid>(launch.geometry);
  return {table.add(blocks[0]),   table.add(blocks[1]),  table.add(blocks[2]),
          table.add(threads[0]),  table.add(threads[1]), table.add(threads[2]),
          table.add(shared_bytes)};
}

}  // namespace

const std::shared_ptr<const PreparedRecipe>& PreparedRecipe::of(const Recipe& recipe,
                                                                const LoadedEntry& loaded) {
  const ForkShield shield;
  const std::scoped_lock lock(loaded.preparing);
  if (!loaded.prepared) loaded.prepared = std::make_shared<PreparedRecipe>(recipe, loaded);
  return loaded.prepared;
}

PreparedRecipe::PreparedRecipe(const Recipe& recipe, const LoadedEntry& loaded)
    : errors(recipe.errors),
      weights(loaded.weights),
      weights_owner(loaded.weights_owner),
      weights_key_(recipe.weights) {
  ExprTable::Builder table(expressions);
  workspace_bytes = table.add(recipe.workspace_bytes);
  steps.reserve(recipe.launches.size());
  for (const Recipe::Launch& launch : recipe.launches) {
    Step& step = steps.emplace_back();
    step.function = launch.function;
    if (launch.artifact < loaded.artifacts.size()) step.code = loaded.artifacts[launch.artifact];
    step.condition = table.add(launch.condition);
    step.geometry = add_geometry(launch, table);
    step.operands.reserve(launch.operands.size());
    for (const Recipe::Operand& operand : launch.operands) {
      step.operands.push_back({operand.source, table.add(operand.offset)});
    }
    step.integers.reserve(launch.integers.size());
    for (const Expr& integer : launch.integers) step.integers.push_back(table.add(integer));
    operand_count += step.operands.size();
    integer_count += step.integers.size();
  }
}

const std::shared_ptr<const void>& PreparedRecipe::weights_on(cuda::Gpu& gpu) const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const void>& copy = gpu_weights_[&gpu];
  if (copy) return copy;
  if (weights_owner) weights_owner->require_unchanged();
  copy = gpu.weights(weights_key_, weights);
  return copy;
}

}  // namespace kernary
