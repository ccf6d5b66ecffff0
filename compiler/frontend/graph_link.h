#pragma once

#include <filesystem>
#include <string>

#include "compiler/frontend/op_definition.h"

namespace kernary {

/// Gives a graph the ops that it calls, and the digest of its weights. Adds to its text the
/// revisions of the built-ins among them. Returns a digest of all that, which is part of its
/// source.
std::string link_graph(Declaration& graph, const FindCallee& find);

/// Whether a built-in that a bundle's graph was built from has been corrected since.
bool uses_outdated_built_in(const Declaration& graph);

/// Where a graph with a body keeps its weights.
std::filesystem::path weights_path(const Declaration& graph);

}  // namespace kernary
