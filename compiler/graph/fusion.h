#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace kernary {

/// Nodes that become one kernel: elementwise ops, around at most one op of another form.
struct FusedGroup {
  struct Member {
    const Node* node;
    /// For each of the node's accesses, the tensor as the group's loops see it.
    std::vector<GraphTensor> tensors;
  };

  std::vector<Member> members;  ///< Each comes after those whose results it reads.
  /// The member that is a row op, a reduction or a general op, whose loops the others join.
  std::optional<std::size_t> anchor;
  /// The buffers that it writes and something else needs. Its other results stay in registers.
  std::vector<std::size_t> stored;
};

/// Whether a node's body is scalar code that can be composed with others.
bool is_composable(const Node& node);

/// Drops the nodes whose results nothing needs.
void remove_dead_nodes(Graph& graph);

/// The groups, in an order in which they can run. They point into the graph.
std::vector<FusedGroup> fuse(Graph& graph);

}  // namespace kernary
