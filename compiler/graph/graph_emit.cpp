// The half of graph_plan.h that joins the nodes' launches into one recipe.

#include <algorithm>
#include <bit>

#include "cache/base/text.h"
#include "compiler/codegen/emit.h"
#include "compiler/graph/graph_plan.h"
#include "compiler/graph/memory.h"
#include "compiler/graph/weights.h"
#include "compiler/schedule/schedule.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

std::int32_t as_f32(std::int64_t f64_bits) {
  return std::bit_cast<std::int32_t>(static_cast<float>(std::bit_cast<double>(f64_bits)));
}

class GraphEmitter {
 public:
  GraphEmitter(const Plan& plan, const Target& target, const Tuning& tuning)
      : graph_(*plan.graph),
        sizes_(graph_.sizes),
        target_(target),
        tuning_(tuning),
        weights_(lay_out_weights(graph_)),
        variant_{.recipe = plan.recipe, .weights = weights_.file} {}

  Variant run() && {
    for (const Node& node : graph_.nodes) {
      try {
        add_step(node);
      } catch (const Error& error) {
        fail_within(node.place, error);
      }
    }
    memory_ = plan_memory(lifetimes_, sizes_);
    Recipe& recipe = variant_.recipe;
    for (NodeStep& step : steps_) {
      for (Recipe::Launch& launch : step.launches) {
        for (std::size_t i = 0; i < launch.operands.size(); ++i) {
          Recipe::Operand& operand = launch.operands[i];
          const bool is_f32 = operand.source == Source::real && i < launch.parameter_bytes.size() &&
                              launch.parameter_bytes[i] == sizeof(float);
          connect(operand, step);
          if (is_f32 && operand.source == Source::constant) operand.index = as_f32(operand.index);
        }
        recipe.launches.push_back(std::move(launch));
      }
    }
    recipe.workspace_bytes = memory_.bytes;
    if (weights_.file) recipe.weights = weights_.file->key();
    change_expressions(recipe, [&](Expr& formula) { formula = sizes_.expanded(formula); });
    return std::move(variant_);
  }

 private:
  /// A node's launches, whose operands still name the node's own arguments.
  struct NodeStep {
    const Node* node;
    std::vector<Recipe::Output> outputs;
    std::vector<Recipe::Launch> launches;
    std::int64_t first_error;
    std::optional<std::size_t> scratch;  ///< Among the lifetimes.
  };

  void add_step(const Node& node) {
    Plan plan = make_plan(*node.declaration, node.call);
    const Schedule* tuned = tuning_.find(target_, node.call, plan);
    if (tuned != nullptr) variant_.rank = 1;
    Lowering lowering = emit(plan, tuned != nullptr ? *tuned : schedule_in_graph(plan, target_));
    if (lowering.launches.empty()) return;
    Program program = make_program(lowering, node.call.op, node.sources, node.sources->digest(),
                                   target_, node.declaration->line);
    const auto [known, is_new] = artifacts_.try_emplace(program.digest, artifacts_.size());
    if (is_new) variant_.programs.push_back(std::move(program));
    for (Recipe::Launch& launch : lowering.launches) launch.artifact = known->second;

    const std::size_t now = steps_.size();
    NodeStep& step = steps_.emplace_back(NodeStep{&node,
                                                  std::move(plan.recipe.outputs),
                                                  std::move(lowering.launches),
                                                  first_error_of(node, plan.recipe),
                                                  {}});
    for (const Node::Access& access : node.accesses) {
      const Buffer& buffer = graph_.buffers[access.tensor.buffer];
      if (buffer.kind != Buffer::Kind::temporary) continue;
      const auto [block, is_first] = blocks_.try_emplace(access.tensor.buffer, lifetimes_.size());
      if (is_first) lifetimes_.push_back({Expr(buffer.bytes), now, now});
      lifetimes_[block->second].last = now;
    }
    if (lowering.workspace_bytes == 0) return;
    step.scratch = lifetimes_.size();
    lifetimes_.push_back({lowering.workspace_bytes, now, now});
  }

  /// Where the node's messages start among the recipe's, which lists each op's once.
  std::int64_t first_error_of(const Node& node, const Recipe& own) {
    std::vector<std::string> messages;
    for (const std::string& message : own.errors) messages.push_back(node.call.op + ": " + message);
    std::vector<std::string>& all = variant_.recipe.errors;
    const std::int64_t first = std::ranges::search(all, messages).begin() - all.begin();
    if (first == std::ssize(all)) all.insert(all.end(), messages.begin(), messages.end());
    return first;
  }

  /// Turns an operand of a node's call into one of the graph's.
  void connect(Recipe::Operand& operand, const NodeStep& step) {
    switch (operand.source) {
      case Source::tensor:
      case Source::element:
        return set_address(operand, step.node->access(operand.argument, operand.index).tensor);
      case Source::output: {
        const Recipe::Output& output = step.outputs[operand.index];
        return set_address(operand, step.node->access(output.argument, output.index).tensor);
      }
      case Source::integer:
      case Source::real:
        return set_number(operand, *step.node);
      case Source::workspace:
        if (step.scratch) operand.offset = operand.offset + memory_.offsets[*step.scratch];
        return;
      case Source::status:
        operand.first_error = step.first_error;
        return;
      case Source::constant:
      case Source::weights:
        return;
    }
  }

  void set_address(Recipe::Operand& operand, const GraphTensor& tensor) {
    const Buffer& buffer = graph_.buffers[tensor.buffer];
    Expr offset =
        operand.offset + (tensor.offset * static_cast<std::int64_t>(size_of(tensor.dtype)));
    operand.argument = buffer.argument;
    operand.index = 0;
    if (buffer.kind == Buffer::Kind::temporary) {
      operand.source = Source::workspace;
      offset = offset + memory_.offsets[blocks_.at(tensor.buffer)];
    } else if (buffer.kind == Buffer::Kind::weights) {
      operand.source = Source::weights;
      offset = offset + weights_.offsets[buffer.index];
    } else {
      operand.index = buffer.index;
      if (buffer.kind == Buffer::Kind::result)
        operand.source = Source::output;
      else if (operand.source == Source::output)
        operand.source = Source::tensor;
    }
    operand.offset = std::move(offset);
  }

  static void set_number(Recipe::Operand& operand, const Node& node) {
    const GraphValue& given = node.numbers.at(operand.argument);
    if (const auto* scalar = given.as<GraphScalar>()) {
      operand.argument = scalar->source.argument;
      operand.min = std::max(operand.min, scalar->source.min);
      operand.max = std::min(operand.max, scalar->source.max);
      operand.limit = std::min(operand.limit, scalar->source.limit);
      return;
    }
    const bool is_real = operand.source == Source::real;
    const auto* number = std::get<Value>(given).as<Number>();
    if (number == nullptr && is_real) {
      fail("{}: {}: {} is a float, so it cannot be a symbolic size", node.place, node.call.op,
           operand.argument);
    }
    operand = {.source = Source::constant};
    if (number == nullptr) {
      operand.offset = Expr(integer_of(std::get<Value>(given)));
    } else {
      const std::int64_t bits = number->bits.value();
      operand.index = is_real && number->kind != Kind::floating
                          ? std::bit_cast<std::int64_t>(static_cast<double>(bits))
                          : bits;
    }
  }

  const Graph& graph_;
  SizeTable sizes_;
  const Target& target_;
  const Tuning& tuning_;
  WeightsLayout weights_;
  Variant variant_;
  std::vector<NodeStep> steps_;
  std::map<std::string, std::size_t> artifacts_;  ///< By their programs' digests.
  std::vector<Lifetime> lifetimes_;
  std::map<std::size_t, std::size_t> blocks_;  ///< Each temporary's place among those.
  MemoryPlan memory_;
};

}  // namespace

Variant emit_graph(const Plan& plan, const Target& target, const Tuning& tuning) {
  if (!plan.declaration->graph) {
    fail<CompileError>("{}: a bundle declares it, but its kernel file is not loaded",
                       plan.declaration->name);
  }
  return GraphEmitter(plan, target, tuning).run();
}

}  // namespace kernary
