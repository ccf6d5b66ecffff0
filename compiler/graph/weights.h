#pragma once

#include <memory>
#include <vector>

#include "compiler/codegen/program.h"
#include "compiler/graph/graph.h"

namespace kernary {

/// The sizes of a weight as kernels read it. A packed one is [panels, other dimensions..., 16],
/// where a panel has 16 features side by side, and the last is padded with zeros.
std::vector<std::int64_t> stored_sizes(const WeightUse& use);

/// The file that holds the weights which a graph's nodes read.
struct WeightsLayout {
  std::shared_ptr<const PackedWeights> file;  ///< Null if they read none.
  std::vector<std::int64_t> offsets;          ///< In bytes, for each of `Graph::weights`.
};

WeightsLayout lay_out_weights(const Graph& graph);

}  // namespace kernary
