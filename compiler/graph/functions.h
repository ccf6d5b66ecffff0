#pragma once

#include <span>
#include <string_view>

#include "compiler/graph/builder.h"

namespace kernary {

/// Calls one of a graph's own functions, which launch nothing unless they must copy: a view,
/// `contiguous`, `size` or `check`.
GraphValue call_graph_function(std::string_view name, std::span<const GraphArgument> arguments,
                               GraphBuilder& builder);

/// A `Number` if it is known, and else a `SymbolicSize`.
GraphValue size_value(const Product& size);

}  // namespace kernary
