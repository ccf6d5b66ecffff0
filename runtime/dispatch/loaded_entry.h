#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace kernary {

class Code;
class MappedWeights;
class PreparedRecipe;

/// All that an entry's recipe needs in memory in order to run.
struct LoadedEntry {
  /// Indexed by `Recipe::Launch::artifact`. They must outlive every plan that is made from them.
  std::vector<const Code*> artifacts;
  /// The whole weights file, or nothing.
  std::span<const std::byte> weights{};
  /// Keeps the weights mapped. Each plan holds it too.
  std::shared_ptr<const MappedWeights> weights_owner{};

  // For `PreparedRecipe::of`.
  mutable std::mutex preparing{};
  mutable std::shared_ptr<const PreparedRecipe> prepared{};
};

}  // namespace kernary
