#include "compiler/graph/builder.h"

#include <algorithm>
#include <array>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/frontend/safetensors.h"
#include "compiler/frontend/tokens.h"
#include "compiler/graph/views.h"
#include "compiler/graph/weights.h"

namespace kernary {
namespace {

/// What a planner sees of a value.
Value metadata_of(const GraphValue& value) {
  if (const auto* tensor = value.as<GraphTensor>()) return TensorPattern(*tensor);
  if (const auto* scalar = value.as<GraphScalar>()) return Number::any(scalar->kind);
  const auto* items = value.as<std::vector<GraphValue>>();
  if (items == nullptr) return std::get<Value>(value);
  List list;
  for (const GraphValue& item : *items) list.push_back(metadata_of(item));
  return list;
}

bool is_symbolic(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr ? std::ranges::any_of(*list, is_symbolic) : value.is<SymbolicSize>();
}

bool has_token(std::string_view text, std::string_view wanted) {
  for (; !text.empty(); text.remove_prefix(first_token(text).text.size())) {
    if (first_token(text).text == wanted) return true;
  }
  return false;
}

/// Whether an integer only sets the sizes of results, and so need not be known when compiling.
bool only_sets_sizes(const Declaration& op, const std::string& name) {
  const auto is_anchor = [&](const ShapedTensor& shape) {
    return std::ranges::count(shape.axes, name, &ShapedTensor::Axis::at) != 0;
  };
  return op.form == Declaration::Form::general && std::ranges::none_of(op.inputs, is_anchor) &&
         std::ranges::none_of(op.steps,
                              [&](const Step& step) { return has_token(step.call, name); });
}

void add_accesses(Node& node, const std::string& name, const GraphValue& value, bool is_written) {
  if (const auto* tensor = value.as<GraphTensor>())
    node.accesses.push_back({name, 0, *tensor, is_written});
  const auto* items = value.as<std::vector<GraphValue>>();
  for (std::int64_t i = 0; items != nullptr && i < std::ssize(*items); ++i) {
    const auto* tensor = (*items)[i].as<GraphTensor>();
    if (tensor != nullptr) node.accesses.push_back({name, i, *tensor, is_written});
  }
}

Node node_of(const std::shared_ptr<const OpDefinition>& op, BoundCall call) {
  Node node{{op, call.overload}, op->sources(), std::move(call.guard)};
  for (auto& [name, value, positional] : node.call.arguments) {
    const Parameter& parameter = *call.overload->parameter(name);
    add_accesses(node, name, call.values.at(name), parameter.is_written || name == out_name);
    if (parameter.takes_run_time_number() && (value.is<Number>() || value.is<SymbolicSize>())) {
      node.numbers[name] = call.values.at(name);
      if (value.is<SymbolicSize>()) value = Number::any(Kind::integer);
    } else if (is_symbolic(value) && !only_sets_sizes(*call.overload, name)) {
      fail(
          "{}: {} is {}, but must be known when compiling; give that size as a number in the guard",
          op->name(), name, to_string(value));
    }
  }
  return node;
}

/// Brings the call's metadata up to date with one of its tensors.
void update_call(Node& node, const Node::Access& access) {
  Value& value = std::ranges::find(node.call.arguments, access.argument, &NamedValue::name)->value;
  (value.is<List>() ? (*value.as<List>())[access.item] : value) = TensorPattern(access.tensor);
}

/// These built-ins run as fast in any order of dimensions. Keeping their input's order spares a
/// copy between convolutions, and where the heads of attention are joined.
bool keeps_input_layout(std::string_view op) {
  constexpr auto ops = std::to_array<std::string_view>(
      {"adaptive_avg_pool2d", "avg_pool2d", "batch_norm", "group_norm", "interpolate", "max_pool2d",
       "pad", "scaled_dot_product_attention"});
  return std::ranges::count(ops, op) != 0;
}

}  // namespace

BoundCall bind_call(const OpDefinition& op, std::span<const GraphArgument> arguments) {
  Guard given{op.name(), {}, {}};
  for (const auto& [keyword, value] : arguments) {
    given.arguments.push_back({keyword, metadata_of(value), keyword.empty()});
  }
  Binding binding = bind_arguments(std::move(given), op.schemas());
  BoundCall call{&op.overloads()[binding.overload], std::move(binding.guard), {}};
  for (std::size_t i = 0; i < binding.origins.size(); ++i) {
    const auto& [name, value, positional] = call.guard.arguments[i];
    const auto& origin = binding.origins[i];
    const bool is_constant = !origin || arguments[*origin].value.as<Value>() != nullptr;
    call.values[name] = is_constant ? GraphValue(value) : arguments[*origin].value;
  }
  return call;
}

GraphBuilder::GraphBuilder(Graph& graph, const TensorPattern& model,
                           std::vector<Recipe::Check>& checks)
    : graph_(graph),
      on_device_{.device_type = model.device_type,
                 .device_index = model.device_index,
                 .keys = DispatchKeySet::default_for(model.device_type)},
      checks_(checks) {}

void GraphBuilder::require(const Expr& condition, const std::string& message) {
  Expr simple = sizes().simplified(condition);
  if (simple == 0) fail("{}", message);
  if (simple.is_number()) return;
  // Every layer of a model makes the same checks.
  const auto [first, last] = checked_.equal_range(message);
  if (std::any_of(first, last, [&](const auto& each) { return each.second == simple; })) return;
  checked_.emplace(message, simple);
  checks_.push_back({std::move(simple), message});
}

GraphTensor GraphBuilder::external(const TensorPattern& pattern, Buffer buffer, bool is_writable) {
  graph_.buffers.push_back(std::move(buffer));
  return {pattern, graph_.buffers.size() - 1, 0, is_writable};
}

TensorPattern GraphBuilder::dense(DType dtype, const std::vector<Product>& sizes,
                                  const Order& order) const {
  TensorPattern pattern = on_device_;
  pattern.dtype = dtype;
  pattern.sizes = sizes;
  pattern.strides = dense_strides(sizes, order);
  return pattern;
}

GraphTensor GraphBuilder::temporary(DType dtype, const std::vector<Product>& sizes,
                                    const Order& order) {
  return external(dense(dtype, sizes, order),
                  {.bytes = product_of(sizes) * static_cast<std::int64_t>(size_of(dtype))}, true);
}

GraphTensor GraphBuilder::weight(WeightUse use) {
  const std::vector<std::int64_t> stored = stored_sizes(use);
  const TensorPattern pattern =
      dense((*use.file)[use.name].dtype, {stored.begin(), stored.end()}, row_major(stored.size()));
  for (auto [known, last] = weight_buffers_.equal_range(use.name); known != last; ++known) {
    const WeightUse& other = graph_.weights[graph_.buffers[known->second].index];
    if (other.file_digest == use.file_digest && other.panels == use.panels)
      return {pattern, known->second, 0, false};
  }
  weight_buffers_.emplace(use.name, graph_.buffers.size());
  graph_.weights.push_back(std::move(use));
  return external(pattern, {Buffer::Kind::weights, "", std::ssize(graph_.weights) - 1}, false);
}

GraphTensor GraphBuilder::current(GraphTensor tensor) const {
  for (auto next = renamed_.find(tensor.buffer); next != renamed_.end();
       next = renamed_.find(tensor.buffer)) {
    tensor.buffer = next->second;
  }
  return tensor;
}

GraphValue GraphBuilder::call(const std::shared_ptr<const OpDefinition>& op,
                              std::vector<GraphArgument> arguments) {
  BoundCall bound = bind_call(*op, arguments);
  Node node = node_of(op, bound);
  node.place = place_;
  const Plan plan = make_plan(*node.declaration, node.call);
  const Recipe& recipe = plan.recipe;
  if (const auto* nest = std::get_if<LoopNest>(&plan.loops)) check_sizes_fit(node, *nest);
  for (const Recipe::Check& check : recipe.checks)
    require(check.condition, op->name() + ": " + check.message);
  if (auto result = op->is_built_in() ? call_with_packed_weights(bound) : std::nullopt)
    return *result;

  for (Node::Access& access : node.accesses) {
    access.tensor = current(access.tensor);
    require_fresh(access.tensor);
  }
  for (Node::Access& access : node.accesses) {
    if (!access.is_written) continue;
    if (!access.tensor.is_writable) {
      fail("{}: {} is written, but it is a weight, or a parameter that is not marked with !",
           op->name(), access.argument);
    }
    if (viewed_.contains(access.tensor.buffer)) {
      fail(
          "{}: {} is written, but a reshape or contiguous had to copy it, so the write would be "
          "lost; write to the original's own shape, or make a new tensor with copy",
          op->name(), access.argument);
    }
    rename_if_overwritten(access);
  }
  copy_overlapping_inputs(node, recipe);
  for (const Node::Access& access : node.accesses) {
    if (access.is_written) written_at_[access.tensor.buffer] = graph_.nodes.size();
  }

  std::vector<GraphValue> outputs;
  std::vector<GraphValue> made;
  for (const Recipe::Output& output : recipe.outputs) {
    if (output.argument.empty()) made.emplace_back(new_result(*op, node, output));
    if (!node.declaration->has_result() || output.argument == out_name) {
      outputs.emplace_back(node.access(output.argument, output.index).tensor);
    }
  }
  if (!made.empty()) outputs = made;
  GraphValue result = node.declaration->returns_list() ? GraphValue(outputs) : outputs.front();
  if (!made.empty()) {
    node.call.arguments.push_back({std::string(out_name), metadata_of(result)});
    add_accesses(node, std::string(out_name), result, true);
  }
  graph_.nodes.push_back(std::move(node));
  return result;
}

/// A number's range is checked when it is bound, but a symbolic size has no value until the call.
void GraphBuilder::check_sizes_fit(const Node& node, const LoopNest& nest) {
  for (const LoopNest::Input& input : nest.inputs) {
    const auto* number = std::get_if<LoopNest::RunTimeNumber>(&input.value);
    if (number == nullptr) continue;
    const Recipe::Operand& range = number->source;
    const auto* given = node.numbers.at(range.argument).as<Value>();
    if (given == nullptr || !given->is<SymbolicSize>()) continue;
    const Expr size(integer_of(*given));
    const std::string message = fmt::format("{}: {} is {}, which overflows the dtype", node.call.op,
                                            range.argument, to_string(*given));
    std::int64_t least = range.min;
    std::int64_t most = range.max;
    if (range.limit < static_cast<double>(most)) {
      most = static_cast<std::int64_t>(range.limit);
      least = std::max(least, -most);
    }
    if (least != Recipe::Operand().min) require(is_less(least - 1, size), message);
    if (most != Recipe::Operand().max) require(is_less(size, most + 1), message);
  }
}

void GraphBuilder::require_fresh(const GraphTensor& read) const {
  const auto viewed = viewed_.find(read.buffer);
  if (viewed == viewed_.end()) return;
  GraphTensor original = read;
  original.buffer = viewed->second;
  const auto written = written_at_.find(current(original).buffer);
  if (written != written_at_.end() && written->second > written_at_.at(read.buffer)) {
    fail(
        "a tensor is used after its original was changed, but a reshape or contiguous had to copy "
        "it; take the view after the change, or keep the old values with copy");
  }
}

GraphTensor GraphBuilder::new_result(const OpDefinition& op, const Node& node,
                                     const Recipe::Output& output) {
  std::vector<Product> result_sizes;
  for (const Expr& size : output.sizes) result_sizes.push_back(sizes().product(size));
  Order order = row_major(result_sizes.size());
  std::ranges::stable_sort(order, {},
                           [&](std::size_t dim) { return typical_value(output.strides[dim]); });
  if (op.is_built_in() && order.size() == 4 && !node.accesses.empty()) {
    const GraphTensor& input = node.accesses.front().tensor;
    if (op.name().ends_with("conv2d") && on_device_.device_type == DeviceType::cpu) {
      order = channels_last_order();
    } else if (keeps_input_layout(op.name()) && input.sizes.size() == 4 &&
               std::ranges::count(input.strides, Product(0)) == 0) {
      order = memory_order(input.strides);
    }
  }
  return temporary(output.dtype, result_sizes, order);
}

void GraphBuilder::rename_if_overwritten(Node::Access& written) {
  GraphTensor& tensor = written.tensor;
  const Buffer old = graph_.buffers[tensor.buffer];
  if (written.argument != out_name || old.kind != Buffer::Kind::temporary ||
      !covers_buffer(tensor, graph_)) {
    return;
  }
  if (!renamed_.emplace(tensor.buffer, graph_.buffers.size()).second)
    fail("out has one tensor twice");
  tensor.buffer = graph_.buffers.size();
  graph_.buffers.push_back(old);
}

/// Views of one buffer may overlap for some sizes, so an input that shares one with an output is
/// copied first, unless the op can work in place on it.
void GraphBuilder::copy_overlapping_inputs(Node& node, const Recipe& recipe) {
  std::map<std::size_t, const Node::Access*> writers;
  for (const Node::Access& access : node.accesses) {
    if (access.is_written && !writers.emplace(access.tensor.buffer, &access).second) {
      fail("{}: it writes to two views of one tensor, which might overlap", node.call.op);
    }
  }
  for (Node::Access& input : node.accesses) {
    const auto writer = writers.find(input.tensor.buffer);
    if (input.is_written || writer == writers.end()) continue;
    const Node::Access& output = *writer->second;
    const bool may_be_one = recipe.in_place ? input.item == output.item
                                            : output.argument == out_name && output.item == 0 &&
                                                  node.declaration->in_place == input.argument;
    if (may_be_one && is_same_view(input.tensor, output.tensor)) continue;
    input.tensor = contiguous_copy(input.tensor);
    update_call(node, input);
  }
}

GraphValue GraphBuilder::call_built_in(const std::string& name,
                                       std::vector<GraphArgument> arguments) {
  auto& op = built_ins_[name];
  if (!op) op = std::make_shared<const OpDefinition>(OpDefinition::built_in(name).value());
  return call(op, std::move(arguments));
}

void GraphBuilder::copy(const GraphTensor& from, const GraphTensor& to) {
  call_built_in("copy", {{"", from}, {std::string(out_name), to}});
}

GraphTensor GraphBuilder::contiguous_copy(const GraphTensor& tensor) {
  return copy_in_order(tensor, row_major(tensor.sizes.size()));
}

GraphTensor GraphBuilder::copy_in_order(const GraphTensor& tensor, const Order& order) {
  const GraphTensor result = temporary(tensor.dtype, tensor.sizes, order);
  copy(tensor, result);
  return current(result);
}

GraphTensor GraphBuilder::copy_in_place_of_view(const GraphTensor& tensor) {
  GraphTensor result = contiguous_copy(tensor);
  const auto earlier = viewed_.find(tensor.buffer);
  viewed_.emplace(result.buffer, earlier != viewed_.end() ? earlier->second : tensor.buffer);
  return result;
}

void GraphBuilder::set_result(std::int64_t index, const GraphTensor& tensor,
                              const TensorPattern& result) {
  const GraphTensor value = current(tensor);
  require_fresh(value);
  const bool is_lazy =
      result.keys && (result.keys->has("Negative") || result.keys->has("Conjugate"));
  if (graph_.buffers[value.buffer].kind == Buffer::Kind::temporary &&
      covers_buffer(value, graph_) && is_contiguous(value) && is_contiguous(result) && !is_lazy) {
    graph_.buffers[value.buffer].kind = Buffer::Kind::result;
    graph_.buffers[value.buffer].index = index;
    return;
  }
  GraphTensor target = external(result, {Buffer::Kind::result, "", index}, true);
  target.sizes = value.sizes;
  copy(value, target);
}

}  // namespace kernary
