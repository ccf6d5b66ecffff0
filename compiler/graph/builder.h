#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/frontend/op_definition.h"
#include "compiler/graph/graph.h"
#include "compiler/plan/layout.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

struct GraphArgument {
  std::string keyword;  ///< Empty if it is positional.
  GraphValue value;
};

/// A call, bound to one of an op's overloads.
struct BoundCall {
  const Declaration* overload;
  Guard guard;
  std::map<std::string, GraphValue> values;  ///< Of each of the guard's arguments.
};

BoundCall bind_call(const OpDefinition& op, std::span<const GraphArgument> arguments);

/// Collects a graph's calls. It works out each one's results, and picks their layouts.
class GraphBuilder {
 public:
  /// `model` is on the device where the graph runs. Checks on sizes go to `checks`.
  GraphBuilder(Graph& graph, const TensorPattern& model, std::vector<Recipe::Check>& checks);

  /// Where the calls that follow are written.
  void set_place(std::string place) { place_ = std::move(place); }
  SizeTable& sizes() { return graph_.sizes; }
  /// Throws the message if the condition is 0. If only a call can tell, each call is checked.
  void require(const Expr& condition, const std::string& message);

  /// The metadata of a new tensor on the graph's device.
  [[nodiscard]] TensorPattern dense(DType dtype, const std::vector<Product>& sizes,
                                    const Order& order) const;
  /// A tensor that the graph's caller provides.
  GraphTensor external(const TensorPattern& pattern, Buffer buffer, bool is_writable);
  GraphTensor weight(WeightUse use);

  /// Returns the op's result, or a list of them; or else the first argument that it changes.
  GraphValue call(const std::shared_ptr<const OpDefinition>& op,
                  std::vector<GraphArgument> arguments);
  GraphTensor contiguous_copy(const GraphTensor& tensor);
  /// A contiguous copy where other strides would have allowed a view. Whatever could tell the two
  /// apart is refused, so that a graph means the same under every guard.
  GraphTensor copy_in_place_of_view(const GraphTensor& tensor);
  void copy(const GraphTensor& from, const GraphTensor& to);

  /// Has result `index` get the tensor's values, with no copy if it can be computed in place.
  void set_result(std::int64_t index, const GraphTensor& tensor, const TensorPattern& result);

 private:
  GraphValue call_built_in(const std::string& name, std::vector<GraphArgument> arguments);
  std::optional<GraphValue> call_with_packed_weights(const BoundCall& call);
  GraphTensor packed(const GraphTensor& features_first, bool is_winograd);
  GraphTensor copy_in_order(const GraphTensor& tensor, const Order& order);
  GraphTensor temporary(DType dtype, const std::vector<Product>& sizes, const Order& order);
  GraphTensor new_result(const OpDefinition& op, const Node& node, const Recipe::Output& output);
  [[nodiscard]] GraphTensor current(GraphTensor tensor) const;
  void require_fresh(const GraphTensor& read) const;
  void check_sizes_fit(const Node& node, const LoopNest& nest);
  void rename_if_overwritten(Node::Access& written);
  void copy_overlapping_inputs(Node& node, const Recipe& recipe);

  Graph& graph_;
  TensorPattern on_device_;
  std::vector<Recipe::Check>& checks_;
  std::multimap<std::string, Expr> checked_;
  std::string place_;
  /// A temporary that is overwritten whole goes on in a new buffer, which leaves fusion free.
  std::map<std::size_t, std::size_t> renamed_;
  /// For each copy that stands for a view: the buffer that it would have been a view of.
  std::map<std::size_t, std::size_t> viewed_;
  /// The node that last wrote each buffer, apart from those that only its maker wrote.
  std::map<std::size_t, std::size_t> written_at_;
  std::map<std::string, std::shared_ptr<const OpDefinition>> built_ins_;
  std::multimap<std::string, std::size_t> weight_buffers_;  ///< By the tensor's name.
};

}  // namespace kernary
