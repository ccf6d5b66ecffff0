#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/builder.h"

namespace kernary {

/// Runs a graph's statements on metadata, and so gives the builder its calls. A graph that it calls
/// is inlined. Returns the results.
std::vector<GraphTensor> trace(const Declaration& graph,
                               std::map<std::string, GraphValue> arguments, GraphBuilder& builder);

}  // namespace kernary
