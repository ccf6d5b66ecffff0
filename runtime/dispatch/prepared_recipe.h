#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cache/recipe/expr_table.h"
#include "cache/recipe/recipe.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/dispatch/loaded_entry.h"

namespace kernary {

/// What all the plans of one entry share, worked out once so that a new shape costs little. Safe to
/// share between threads.
class PreparedRecipe {
 public:
  using Id = ExprTable::Id;

  struct Operand {
    Recipe::Operand::Source source;
    Id offset;
  };
  /// A `Recipe::Launch`, with its expressions in `expressions`.
  struct Step {
    std::string function;
    const Code* code;  ///< Null if the entry lacks the artifact.
    Id condition;
    /// Units and grain on a CPU. Three of blocks, three of threads and shared bytes on a GPU.
    std::array<Id, 7> geometry;
    std::vector<Operand> operands;
    std::vector<Id> integers;
  };

  /// The first call prepares the recipe, and `loaded` keeps the result.
  static const std::shared_ptr<const PreparedRecipe>& of(const Recipe& recipe,
                                                         const LoadedEntry& loaded);

  PreparedRecipe(const Recipe& recipe, const LoadedEntry& loaded);

  /// A copy of the weights, which is made on first use and lives at least as long as this.
  [[nodiscard]] const std::shared_ptr<const void>& weights_on(cuda::Gpu& gpu) const;

  ExprTable expressions;
  Id workspace_bytes;
  std::vector<Step> steps;
  std::size_t operand_count = 0;
  std::size_t integer_count = 0;
  std::vector<std::string> errors;
  std::span<const std::byte> weights;
  std::shared_ptr<const MappedWeights> weights_owner;

 private:
  std::string weights_key_;
  mutable std::mutex mutex_;
  mutable std::map<const cuda::Gpu*, std::shared_ptr<const void>> gpu_weights_;
};

}  // namespace kernary
