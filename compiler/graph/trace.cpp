#include "compiler/graph/trace.h"

#include <algorithm>

#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/frontend/graph_body.h"
#include "compiler/frontend/graph_link.h"
#include "compiler/frontend/safetensors.h"
#include "compiler/graph/functions.h"

namespace kernary {
namespace {

using Values = std::vector<GraphValue>;

/// What the graphs that one graph reaches have in common.
struct TraceState {
  GraphBuilder& builder;
  std::size_t calls = 0;
  std::map<const GraphBody*, std::shared_ptr<const Safetensors>> weights;
};

void forbid_writes(GraphValue& value) {
  if (auto* tensor = std::get_if<GraphTensor>(&value)) tensor->is_writable = false;
  if (auto* items = std::get_if<Values>(&value)) std::ranges::for_each(*items, forbid_writes);
}

class Tracer {
 public:
  Tracer(const Declaration& graph, std::map<std::string, GraphValue> arguments, TraceState& state)
      : graph_(graph),
        body_(*graph.graph),
        names_(std::move(arguments)),
        state_(state),
        builder_(state.builder) {}

  std::vector<GraphTensor> run() && {
    for (const Parameter& parameter : graph_.parameters()) {
      GraphValue& value = names_[parameter.name];  // One that was left out is none.
      if (!parameter.is_written) forbid_writes(value);
    }
    for (const ShapedTensor& shape : graph_.inputs) bind_shape(shape);
    for (const ShapedTensor& shape : graph_.inputs) check_shape(shape);
    for (const Statement& statement : body_.statements) {
      place_ = fmt::format("{}:{}", body_.file.string(), statement.line);
      try {
        assign(statement.targets, evaluate(statement.value));
      } catch (const Error& error) {
        fail_within(place_, error);
      }
    }
    std::vector<GraphTensor> results;
    for (const ShapedTensor& result : graph_.results) {
      const auto* tensor = names_[result.name].as<GraphTensor>();
      if (tensor == nullptr)
        fail("{}:{}: no tensor is assigned to the result {}", body_.file.string(), graph_.line,
             result.name);
      results.push_back(*tensor);
    }
    return results;
  }

 private:
  /// Gives each name in a parameter's type the first value that it stands for.
  void bind_shape(const ShapedTensor& shape) {
    const auto* tensor = names_[shape.name].as<GraphTensor>();
    if (tensor == nullptr) {
      if (names_[shape.name].as<Value>() != nullptr && names_[shape.name].as<Value>()->is<None>())
        return;
      fail("{} must be a tensor, not a number", shape.name);
    }
    const auto fixed = find_dtype(shape.type);
    const GraphValue& wanted =
        fixed ? GraphValue(Value(*fixed))
              : names_.try_emplace(shape.type, Value(tensor->dtype)).first->second;
    const DType* dtype = wanted.as<Value>() != nullptr ? wanted.as<Value>()->as<DType>() : nullptr;
    if (dtype == nullptr) fail("{} names both a type and something else", shape.type);
    if (*dtype != tensor->dtype)
      fail("{}: its dtype is {}, but must be {}", shape.name, to_string(tensor->dtype),
           to_string(*dtype));
    if (tensor->sizes.size() != shape.axes.size()) {
      fail("{}: its rank is {}, but must be {}", shape.name, tensor->sizes.size(),
           shape.axes.size());
    }
    for (std::size_t dim = 0; dim < shape.axes.size(); ++dim) {
      const std::string& name = shape.axes[dim].size.symbol_name();
      if (!name.empty()) names_.try_emplace(name, size_value(tensor->sizes[dim]));
    }
  }

  /// From here on the tensor has the declared sizes, so that equal sizes are written alike.
  void check_shape(const ShapedTensor& shape) {
    auto* tensor = std::get_if<GraphTensor>(&names_[shape.name]);
    for (std::size_t dim = 0; tensor != nullptr && dim < shape.axes.size(); ++dim) {
      const Product wanted = builder_.sizes().product(formula(shape.axes[dim].size));
      builder_.require(is_equal(Expr(tensor->sizes[dim]), Expr(wanted)),
                       fmt::format("{}: sizes[{}] is {}, but must be {}", shape.name, dim,
                                   to_string(tensor->sizes[dim]), to_string(wanted)));
      tensor->sizes[dim] = wanted;
    }
  }

  void assign(std::span<const std::string> targets, GraphValue value) {
    if (targets.size() == 1)
      names_[targets.front()] = std::move(value);
    else if (!targets.empty())
      unpack(targets, value);
  }

  void unpack(std::span<const std::string> targets, const GraphValue& value) {
    const auto* items = value.as<Values>();
    const std::size_t count = items != nullptr ? items->size() : 1;
    if (count != targets.size())
      fail("there are {} names for {} value{}", targets.size(), count, count == 1 ? "" : "s");
    for (std::size_t i = 0; i < count; ++i) names_[targets[i]] = (*items)[i];
  }

  [[nodiscard]] GraphValue look_up(const std::string& name) const {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (const auto dtype = find_dtype(name)) return Value(*dtype);
    std::vector<std::string_view> known;
    for (const auto& [each, value] : names_) known.emplace_back(each);
    fail("unknown name '{}'{}", name, suggestion(name, known));
  }

  [[nodiscard]] Expr formula(const Expr& written) const {
    return written.substituted([&](const std::string& name) {
      const GraphValue value = look_up(name);
      const auto* constant = value.as<Value>();
      const auto* number = constant != nullptr ? constant->as<Number>() : nullptr;
      if (number != nullptr ? number->kind == Kind::floating
                            : constant == nullptr || !constant->is<SymbolicSize>()) {
        fail("{} is no size or int, so cannot be in a formula; for tensors, call an op such as add",
             name);
      }
      return Expr(integer_of(*constant));
    });
  }

  GraphValue evaluate(const Term& term) {
    return std::visit([&](const auto& content) { return value_of(content); }, term.content);
  }

  static GraphValue value_of(const Value& constant) { return constant; }

  GraphValue value_of(const Expr& written) {
    if (!written.symbol_name().empty()) return look_up(written.symbol_name());
    return size_value(builder_.sizes().product(formula(written)));
  }

  GraphValue value_of(const Term::Item& item) {
    const auto found = names_.find(item.list);
    const auto* items = found != names_.end() ? found->second.as<Values>() : nullptr;
    if (items == nullptr) fail("{} is not a list", item.list);
    if (item.index >= items->size()) fail("{} has only {} items", item.list, items->size());
    return (*items)[item.index];
  }

  GraphValue value_of(const Term::Items& list) {
    Values items;
    for (const Term& item : list.items) items.push_back(evaluate(item));
    return items;
  }

  GraphValue value_of(const Term::Call& call) {
    limits::graph_calls.check(++state_.calls);
    throw_if_interrupted();
    std::vector<GraphArgument> arguments;
    for (const Term& argument : call.arguments)
      arguments.push_back({argument.keyword, evaluate(argument)});
    builder_.set_place(place_);
    if (call.function == "weight") return weight(arguments);
    if (is_graph_function(call.function))
      return call_graph_function(call.function, arguments, builder_);
    const auto& op = body_.callees.at(call.function);
    return op->overloads().front().graph ? inline_call(*op, arguments)
                                         : builder_.call(op, std::move(arguments));
  }

  GraphValue weight(std::span<const GraphArgument> arguments) {
    const auto* given = arguments.size() == 1 ? arguments[0].value.as<Value>() : nullptr;
    if (given == nullptr || !given->is<std::string>())
      fail("weight takes a tensor's name, in quotes");
    if (graph_.weights_file.empty()) fail("the graph has no weights(\"FILE\") clause");
    auto& file = state_.weights[&body_];
    if (!file) file = std::make_shared<const Safetensors>(weights_path(graph_));
    return builder_.weight({file, body_.weights_digest, std::get<std::string>(*given), {}});
  }

  GraphValue inline_call(const OpDefinition& op, std::span<const GraphArgument> arguments) {
    BoundCall call = bind_call(op, arguments);
    if (!call.guard[out_name].is<None>())
      fail("{}: inside a graph, a graph takes no out; use copy", op.name());
    const std::vector<GraphTensor> results =
        Tracer(*call.overload, std::move(call.values), state_).run();
    // Its results are new tensors, as they are when it is called from outside.
    Values copies;
    for (const GraphTensor& result : results) copies.emplace_back(builder_.contiguous_copy(result));
    return copies.size() == 1 ? copies.front() : GraphValue(copies);
  }

  const Declaration& graph_;
  const GraphBody& body_;
  std::map<std::string, GraphValue> names_;
  TraceState& state_;
  GraphBuilder& builder_;
  std::string place_;
};

}  // namespace

std::vector<GraphTensor> trace(const Declaration& graph,
                               std::map<std::string, GraphValue> arguments, GraphBuilder& builder) {
  TraceState state{builder};
  return Tracer(graph, std::move(arguments), state).run();
}

}  // namespace kernary
