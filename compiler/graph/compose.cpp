#include "compiler/graph/compose.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/frontend/embedded.h"
#include "compiler/frontend/tokens.h"
#include "compiler/graph/views.h"
#include "compiler/plan/operands.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

using Form = Declaration::Form;
using Member = FusedGroup::Member;

/// Bodies have shortcuts for these, as `pow` has for 2. Any other number is passed at run time, so
/// that layers which differ in one still share their code.
std::optional<std::string> literal_for(const Number& number) {
  const std::int64_t bits = number.bits.value();
  if (number.kind != Kind::floating) {
    return bits >= -2 && bits <= 3 ? std::optional(fmt::format("i64({})", bits)) : std::nullopt;
  }
  for (const double common : {-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0}) {
    if (bits == std::bit_cast<std::int64_t>(common)) return fmt::format("f64({})", common);
  }
  return std::nullopt;
}

std::string with_token_replaced(std::string_view text, std::string_view token,
                                std::string_view replacement) {
  std::string replaced;
  while (!text.empty()) {
    const std::string_view next = first_token(text).text;
    replaced += next == token ? replacement : next;
    text.remove_prefix(next.size());
  }
  return replaced;
}

class Composer {
 public:
  explicit Composer(const FusedGroup& group)
      : group_(group),
        anchor_(group.anchor ? group.members[*group.anchor].node : nullptr),
        form_(anchor_ != nullptr ? anchor_->declaration->form : Form::elementwise) {
    if (form_ == Form::general) start_from_anchor();
    op_.form = form_;
    op_.line = 1;
    op_.name = join(group.members, "_", [](const Member& member) {
                 return member.node->declaration->name;
               }).substr(0, 100);
    node_.call.op = op_.name;
    node_.place = group.members.back().node->place;
  }

  Node run() && {
    for (const Member& member : group_.members) add(member);
    std::string text = form_ == Form::general     ? finish_epilogue()
                       : form_ == Form::reduction ? finish_reduction()
                                                  : finish_function();
    node_.sources = std::make_shared<const Sources>(std::move(text), parts_);
    node_.declaration = std::make_shared<const Declaration>(std::move(op_));
    return std::move(node_);
  }

 private:
  /// A value that the composed body takes.
  struct Input {
    std::string name;
    DType dtype;
    bool is_tensor;
  };

  void start_from_anchor() {
    op_ = *anchor_->declaration;
    node_ = *anchor_;
    std::erase_if(node_.accesses, [](const Node::Access& access) { return access.is_written; });
    std::erase_if(node_.call.arguments,
                  [](const NamedValue& each) { return each.name == out_name; });
    op_.schema.pop_back();
  }

  std::string namespace_of(const Node& node) {
    auto part = std::ranges::find(parts_, node.sources->digest(), &Sources::digest);
    if (part == parts_.end()) part = parts_.insert(part, node.sources.get());
    return fmt::format("part{}", part - parts_.begin());
  }

  void add_parameter(const std::string& name, ParameterType type, Value value) {
    op_.schema.push_back({.name = name, .type = type, .dtypes = DTypeSet::named("any")});
    node_.call.arguments.push_back({name, std::move(value)});
  }

  std::string add_tensor(const GraphTensor& tensor, bool is_written) {
    const std::string name = fmt::format("fused_{}", op_.schema.size());
    add_parameter(name, ParameterType::tensor, TensorPattern(tensor));
    op_.schema.back().is_written = is_written;
    node_.accesses.push_back({name, 0, tensor, is_written});
    if (form_ == Form::general) {
      op_.epilogue_tensors.push_back(
          {.name = name, .type = "Tensor", .axes = op_.results.front().axes});
    } else {
      op_.unpromoted.push_back(name);
    }
    inputs_.push_back({name, widened(tensor.dtype), true});
    return name;
  }

  /// An expression for the element: an earlier member's result, or else what is in memory.
  std::string read(const GraphTensor& tensor) {
    if (const auto computed = computed_.find(tensor.buffer); computed != computed_.end())
      return computed->second;
    auto known = std::ranges::find_if(
        loaded_, [&](const auto& each) { return is_same_view(each.first, tensor); });
    if (known == loaded_.end()) known = loaded_.emplace(known, tensor, add_tensor(tensor, false));
    return form_ == Form::general ? known->second + "(at...)" : known->second;
  }

  std::string number(const Node& node, const LoopNest::RunTimeNumber& operand) {
    GraphValue given = node.numbers.at(operand.source.argument);
    const auto* constant = given.as<Value>() != nullptr ? given.as<Value>()->as<Number>() : nullptr;
    if (auto literal = constant != nullptr ? literal_for(*constant) : std::nullopt) return *literal;
    if (auto* scalar = std::get_if<GraphScalar>(&given)) {
      const std::string argument = scalar->source.argument;
      scalar->source = operand.source;  // For its limits.
      scalar->source.argument = argument;
    }
    // A size is an integer in the recipe, and the kernel converts it.
    const bool is_size = given.as<Value>() != nullptr && constant == nullptr;
    using Source = Recipe::Operand::Source;
    const bool is_exact = operand.exact && operand.exact->source == Source::integer;
    const bool is_real = operand.source.source == Source::real && !is_size && !is_exact;
    const std::string name = fmt::format("fused_{}", op_.schema.size());
    add_parameter(name, ParameterType::scalar,
                  Number::any(is_real ? Kind::floating : Kind::integer));
    op_.schema.back().dtypes = DTypeSet(is_real ? DType::f64 : DType::i64);
    op_.unpromoted.push_back(name);
    node_.numbers[name] = std::move(given);
    inputs_.push_back({name, is_real ? DType::f64 : DType::i64, false});
    return name;
  }

  void add(const Member& member) {
    const Node& node = *member.node;
    const std::string result = fmt::format("result{}", &member - group_.members.data());
    if (&node == anchor_ && form_ == Form::general) {
      const auto written = std::ranges::find_if(node.accesses, &Node::Access::is_written);
      raw_dtype_ = widened(written->tensor.dtype);
      return set(member.tensors[written - node.accesses.begin()], "product");
    }
    const Operands operands(*node.declaration, node.call);
    LoopNest nest = operands.nest;
    std::vector<std::string> values;
    for (LoopNest::Input& input : nest.inputs) {
      if (auto* tensor = std::get_if<LoopNest::Tensor>(&input.value)) {
        values.push_back(
            read(member.tensors[&node.access(input.parameter->name) - node.accesses.data()]));
        if (tensor->used == tensor->stored)
          tensor->used = widened(tensor->used);  // So it is not rounded.
      } else if (const auto* given = std::get_if<LoopNest::RunTimeNumber>(&input.value)) {
        values.push_back(number(node, *given));
      }
    }
    const cpp_text::BodyCall call =
        cpp_text::call_of(*node.declaration, nest, namespace_of(node), values, result + "_");
    if (&node == anchor_) take_loops_of_anchor(nest.computed);
    if (&node == anchor_ && form_ == Form::reduction) {
      add_reducer(nest, call, result);
    } else {
      statements_ +=
          fmt::format("{}    const auto {} = {};\n", call.statements, result, call.expression);
    }
    set_results(member, operands, result);
  }

  void set_results(const Member& member, const Operands& operands, const std::string& result) {
    const Node& node = *member.node;
    const bool are_several = node.declaration->result_types.size() > 1;
    for (std::size_t i = 0; i < node.accesses.size(); ++i) {
      if (!node.accesses[i].is_written) continue;
      const auto item = static_cast<std::size_t>(node.accesses[i].item);
      const DType own = operands.result_dtype(item);
      const DType stored = member.tensors[i].dtype;
      std::string value =
          are_several ? fmt::format("detail::result<{}>({})", item, result) : result;
      // Only a conversion rounds to a narrow float.
      const bool stays_wide = own == operands.nest.computed && own == stored && size_of(own) > 1;
      value = fmt::format("number<{}>({})", to_string(stays_wide ? widened(own) : own), value);
      if (stored != own) value = fmt::format("number<{}>({})", to_string(stored), value);
      set(member.tensors[i], value);
    }
  }

  void set(const GraphTensor& tensor, const std::string& value) {
    const std::string name = fmt::format("value{}", computed_.size());
    statements_ += fmt::format("    const auto {} = {};\n", name, value);
    computed_[tensor.buffer] = name;
    if (std::ranges::count(group_.stored, tensor.buffer) != 0) stores_.emplace_back(tensor, name);
  }

  /// Gives the composed op the parameters and clauses that say which dimensions make a row.
  void take_loops_of_anchor(DType computed) {
    const Declaration& anchor = *anchor_->declaration;
    op_.computed = computed;
    op_.indexed = anchor.indexed;
    op_.exact_dims = anchor.exact_dims;
    if (!anchor.trailing.empty()) {
      op_.trailing = {"row_shape"};
      add_parameter("row_shape", ParameterType::integer_list,
                    anchor_->call[anchor.trailing.front()]);
    }
    for (const char* name : {"dim", "keepdim"}) {
      const Parameter* parameter = anchor.parameter(name);
      if (parameter != nullptr) add_parameter(name, parameter->type, anchor_->call[name]);
    }
  }

  void add_reducer(const LoopNest& nest, const cpp_text::BodyCall& call,
                   const std::string& result) {
    std::vector<std::string> mapped;
    for (std::size_t i = 0; i < nest.inputs.size(); ++i) {
      if (nest.inputs[i].parameter->takes_tensors()) mapped.push_back(call.arguments[i]);
    }
    if (op_.indexed) mapped.emplace_back("index");
    make_reducer_ = fmt::format("{}    return {};\n", call.statements, call.expression);
    map_ = fmt::format("{}    return reducer().map({});\n", statements_, fmt::join(mapped, ", "));
    statements_ = fmt::format("    const auto {} = reducer().finish(all, count);\n", result);
  }

  /// Adds `out`, for the first so many of the stores.
  void add_out(std::size_t count) {
    List list;
    op_.result_types.clear();
    for (const auto& [tensor, value] : std::span(stores_).first(count)) {
      node_.accesses.push_back({std::string(out_name), std::ssize(list), tensor, true});
      list.emplace_back(TensorPattern(tensor));
      op_.result_types.emplace_back(tensor.dtype);
    }
    add_parameter(std::string(out_name),
                  count > 1 ? ParameterType::tensor_list : ParameterType::tensor,
                  count > 1 ? Value(list) : list.front());
  }

  [[nodiscard]] std::vector<std::string> declared(bool tensors, bool numbers) const {
    std::vector<std::string> all;
    for (const Input& input : inputs_) {
      if (input.is_tensor ? tensors : numbers)
        all.push_back(fmt::format("{} {}", to_string(input.dtype), input.name));
    }
    return all;
  }

  std::string finish_function() {
    add_out(stores_.size());
    op_.body = "fused";
    std::vector<std::string> parameters = declared(true, true);
    if (op_.computed)
      parameters.insert(parameters.begin(),
                        fmt::format("Row<{}> row", to_string(widened(*op_.computed))));
    const std::string values = join(stores_, ", ", [](const auto& store) { return store.second; });
    return fmt::format(
        "__forceinline__ auto fused({}) {{\n    using namespace detail;\n{}    return "
        "{}({});\n}}\n",
        fmt::join(parameters, ", "), statements_, stores_.size() > 1 ? "results" : "", values);
  }

  std::string finish_reduction() {
    add_out(1);
    op_.body = "Fused";
    std::vector<std::string> parameters = declared(true, false);
    if (op_.indexed) parameters.emplace_back("i64 index");
    return fmt::format(
        "template <class T>\nstruct Fused {{\n{0}"
        "  auto reducer() const {{\n{1}{2}  }}\n"
        "  auto identity() const {{ return reducer().identity(); }}\n"
        "  auto map({3}) const {{\n{1}{4}  }}\n"
        "  auto combine(auto a, auto b) const {{ return reducer().combine(a, b); }}\n"
        "  auto finish(auto all, i64 count) const {{\n{1}{5}    return {6};\n  }}\n}};\n",
        join(declared(false, true), "",
             [](const std::string& member) { return "  " + member + ";\n"; }),
        "    using namespace detail;\n", make_reducer_, fmt::join(parameters, ", "), map_,
        statements_, stores_.front().second);
  }

  /// The anchor's launches stay as they are, but for the `out` that they are given.
  std::string finish_epilogue() {
    for (std::size_t i = 0; i < stores_.size(); ++i) {
      const std::string view = i == 0 ? std::string(out_name) : add_tensor(stores_[i].first, true);
      statements_ += fmt::format("    {}(at...) = {};\n", view, stores_[i].second);
    }
    add_out(1);
    op_.results.front().type = to_string(stores_.front().first.dtype);
    std::string parameters = "auto out";
    std::string arguments = "out";
    for (const Input& input : inputs_) {
      parameters += ", auto " + input.name;
      arguments += ", " + input.name;
    }
    for (Step& step : op_.steps) {
      step.call = with_token_replaced(step.call, out_name, "with_epilogue(" + arguments + ")");
      if (step.cublas) step.cublas->has_epilogue = true;
    }
    return fmt::format(
        "using namespace {0};\n{1}__forceinline__ auto with_epilogue({2}) {{\n"
        "  return make_epilogue<{3}>(out, [=]({3} product, auto... at) {{\n    using namespace "
        "detail;\n{4}  }});\n}}\n",
        namespace_of(*anchor_), find_embedded("fusion/epilogue.h")->content, parameters,
        to_string(raw_dtype_), statements_);
  }

  const FusedGroup& group_;
  const Node* anchor_;
  Form form_;
  Declaration op_;
  Node node_;
  std::vector<const Sources*> parts_;
  std::vector<Input> inputs_;
  std::vector<std::pair<GraphTensor, std::string>> loaded_;
  std::map<std::size_t, std::string> computed_;  ///< The variable for each buffer.
  std::vector<std::pair<GraphTensor, std::string>> stores_;
  std::string statements_;
  // For a reduction.
  std::string make_reducer_;
  std::string map_;
  DType raw_dtype_ = DType::f32;  ///< Of what a general op assigns.
};

}  // namespace

Node compose(const FusedGroup& group) {
  const Node& first = *group.members.front().node;
  // An op that is alone is still composed, to build in its common numbers.
  return group.members.size() == 1 && !is_composable(first) ? first : Composer(group).run();
}

}  // namespace kernary
