#include "compiler/graph/graph_plan.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/trace.h"
#include "compiler/plan/forms.h"

namespace kernary {
namespace {

class GraphPlanner {
 public:
  GraphPlanner(const Declaration& declaration, const Guard& guard, Plan& plan, Graph& graph)
      : declaration_(declaration),
        guard_(guard),
        plan_(plan),
        builder_(graph, model_tensor(guard), plan.recipe.checks) {}

  void run() && {
    std::map<std::string, GraphValue> arguments;
    for (const Parameter& parameter : declaration_.parameters()) {
      arguments[parameter.name] = argument(parameter, guard_[parameter.name], 0);
    }
    const auto* outs = guard_[out_name].as<List>();
    if (outs != nullptr && outs->size() != declaration_.results.size()) {
      fail("out has {} tensors, but the op has {} results", outs->size(),
           declaration_.results.size());
    }
    for (const GraphTensor& result : trace(declaration_, std::move(arguments), builder_))
      add_result(result, outs);
    for (const Parameter& parameter : declaration_.parameters()) {
      if (parameter.is_written) add_written_outputs(plan_, parameter.name, guard_[parameter.name]);
    }
    if (plan_.recipe.outputs.empty()) fail("no tensor is given to write to");
  }

 private:
  static TensorPattern model_tensor(const Guard& guard) {
    const Device device = device_of(guard);
    TensorPattern model{.device_type = device.type, .device_index = device.index};
    for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
      if (tensor.device_type == device.type) model.device_index = tensor.device_index;
    });
    return model;
  }

  GraphValue argument(const Parameter& parameter, const Value& value, std::int64_t item) {
    if (const auto* tensor = value.as<TensorPattern>()) {
      for (const Product& size : tensor->sizes) builder_.sizes().assume_not_negative(size);
      return builder_.external(*tensor, {Buffer::Kind::argument, parameter.name, item}, true);
    }
    if (const auto* list = value.as<List>()) {
      std::vector<GraphValue> items;
      for (const Value& each : *list) items.push_back(argument(parameter, each, std::ssize(items)));
      return items;
    }
    const auto* number = value.as<Number>();
    if (number == nullptr || !parameter.takes_run_time_number()) return value;
    return GraphScalar{number->kind, {.argument = parameter.name}};
  }

  void add_result(const GraphTensor& value, const List* outs) {
    const std::size_t index = plan_.recipe.outputs.size();
    TensorPattern result = builder_.dense(value.dtype, value.sizes, row_major(value.sizes.size()));
    if (const auto* out =
            (outs != nullptr ? (*outs)[index] : guard_[out_name]).as<TensorPattern>()) {
      const auto item = outs != nullptr ? std::optional(index) : std::nullopt;
      require_exact_out(plan_, *out, result, item);
      plan_.recipe.outputs.push_back(given_output(*out, out_name, item));
      result = *out;
    } else {
      plan_.recipe.outputs.push_back(
          new_output(result.dtype, result.sizes, row_major(result.sizes.size())));
    }
    builder_.set_result(static_cast<std::int64_t>(index), value, result);
  }

  const Declaration& declaration_;
  const Guard& guard_;
  Plan& plan_;
  GraphBuilder builder_;
};

}  // namespace

Plan plan_graph(const Declaration& declaration, const Guard& guard) {
  Plan plan{.declaration = &declaration, .device = checked_device(declaration, guard)};
  const auto graph = std::make_shared<GraphPlan>();
  plan.graph = graph;
  if (!declaration.graph) return plan;
  GraphPlanner(declaration, guard, plan, *graph).run();
  remove_dead_nodes(*graph);
  std::vector<Node> composed;
  for (const FusedGroup& group : fuse(*graph)) composed.push_back(compose(group));
  graph->nodes = std::move(composed);
  change_expressions(plan.recipe, [&](Expr& formula) { formula = graph->sizes.expanded(formula); });
  return plan;
}

}  // namespace kernary
