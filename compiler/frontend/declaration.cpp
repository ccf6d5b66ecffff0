#include "compiler/frontend/declaration.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/frontend/clauses.h"
#include "compiler/frontend/shapes.h"

namespace kernary {
namespace {

using Form = Declaration::Form;

constexpr auto form_names = std::to_array<std::string_view>(
    {"elementwise", "reduction", "row", "general", "foreach", "graph"});

class DeclarationParser {
 public:
  explicit DeclarationParser(std::string_view text) : in_(text) { op_.text = text; }

  Declaration parse() && {
    read_form();
    op_.name = in_.word("the name of the op");
    op_.body = op_.name;
    read_parameters();
    if (in_.accept("->")) read_results();
    op_.clauses_at = op_.text.size() - in_.rest().size();
    while (!in_.at_end()) read_clause(in_, op_);
    if (has_shapes()) check_effect();
    if (op_.form == Form::general) check_general();
    if (op_.form == Form::reduction || op_.form == Form::row) check_dimension_parameters();
    add_out();
    return std::move(op_);
  }

 private:
  [[nodiscard]] bool has_shapes() const {
    return op_.form == Form::general || op_.form == Form::graph;
  }

  void read_form() {
    const auto* found =
        std::ranges::find_if(form_names, [&](std::string_view name) { return in_.accept(name); });
    if (found == form_names.end()) {
      in_.expected(
          fmt::format("the form of the op, which is one of {}", fmt::join(form_names, ", ")));
    }
    op_.form = static_cast<Form>(found - form_names.begin());
  }

  void read_parameters() {
    bool keyword_only = false;
    in_.expect("(");
    in_.items_until(")", [&] {
      if (in_.accept("*")) {
        keyword_only = true;
        return;
      }
      in_.check(limits::parameters, op_.schema.size() + 1);
      Parameter parameter = read_type();
      parameter.keyword_only = keyword_only;
      parameter.name = read_new_name("the name of the parameter");
      if (!op_.inputs.empty() && op_.inputs.back().name.empty())
        op_.inputs.back().name = parameter.name;
      if (in_.accept("=")) read_default(parameter);
      op_.schema.push_back(std::move(parameter));
    });
    const bool names_device = has_shapes() && std::ranges::count(op_.schema, ParameterType::device,
                                                                 &Parameter::type) != 0;
    if (std::ranges::none_of(op_.schema, &Parameter::takes_tensors) && !names_device) {
      in_.error("an op needs a Tensor parameter");
    }
  }

  std::string read_new_name(std::string_view what) {
    std::string name(in_.word(what));
    if (name == out_name) in_.error("every op has 'out' already; do not declare it");
    if (op_.parameter(name) != nullptr ||
        std::ranges::count(op_.results, name, &ShapedTensor::name) != 0) {
      in_.error("two parameters are named " + name);
    }
    return name;
  }

  Parameter read_type() {
    using enum ParameterType;
    Parameter parameter;
    const Scanner start = in_;
    const std::string_view name = in_.word("the type of a parameter");
    const bool has_shape = in_.peek() == '[' || in_.peek() == '<' || in_.peek() == '!';
    if (name == "Scalar") {
      parameter.type = scalar;
      if (in_.accept("<")) parameter.dtypes = read_dtypes(in_, "|", ">");
    } else if (name == "float") {
      parameter.type = scalar;
      parameter.dtypes = DTypeSet::named("i64") |= DTypeSet::named("f64");
    } else if (name == "int") {
      parameter.type = in_.accept("[") ? integer_list : integer;
      if (parameter.type == integer_list) parameter.length = read_length();
    } else if (name == "str") {
      parameter.type = string;
      if (in_.accept("<")) read_choices(parameter);
    } else if (name == "Tensor" || (has_shapes() && has_shape)) {
      read_tensor_type(name, parameter);
    } else if (name == "bool") {
      parameter.type = boolean;
    } else if (name == "dtype" || name == "ScalarType") {
      parameter.type = dtype;
    } else if (name == "Device") {
      parameter.type = device;
    } else if (name == "none") {
      parameter.type = none;
    } else {
      start.error(fmt::format("unknown parameter type '{}'{}", name,
                              has_shape
                                  ? "; only a general op or a graph has shapes"
                                  : suggestion(name, {"Tensor", "Scalar", "float", "int", "str",
                                                      "bool", "dtype", "Device", "none"})));
    }
    parameter.optional = in_.accept("?") || parameter.optional;
    return parameter;
  }

  std::size_t read_length() {
    const std::int64_t length = is_digit(in_.peek()) ? in_.integer() : 0;
    if (std::cmp_greater(length, 2 * max_rank))
      in_.error("a list of fixed length can have 32 integers");
    in_.expect("]");
    return length;
  }

  bool accept_brackets() {
    if (!in_.accept("[")) return false;
    in_.expect("]");
    return true;
  }

  void read_tensor_type(std::string_view type, Parameter& parameter) {
    if (op_.form == Form::graph) return read_graph_tensor_type(type, parameter);
    const bool is_general = op_.form == Form::general;
    // Only a capital starts a type variable, so a misspelt dtype is not taken for one.
    if (find_dtype(type) || !is_capital(type.front())) {
      parameter.dtypes = DTypeSet::named(to_string(parse_dtype(type)));
    }
    if (in_.accept("<")) parameter.dtypes = read_dtypes(in_, "|", ">");
    parameter.is_written = in_.accept("!");
    if (is_general) read_shape(type, parameter);
    parameter.optional = in_.accept("?");
    if (accept_brackets()) {
      parameter.type = ParameterType::tensor_list;
      parameter.optional_items = std::exchange(parameter.optional, false);
    }
    const bool is_list = parameter.type == ParameterType::tensor_list;
    parameter.may_be_list = op_.form == Form::foreach && !is_list;
    if (!is_general && op_.form != Form::foreach && (is_list || parameter.is_written)) {
      in_.error(is_list ? "only a foreach or general op can take a list of tensors"
                        : "only a foreach or general op can write to an argument");
    }
    if (!is_general && (parameter.optional_items || (parameter.is_written && !is_list))) {
      in_.error("a foreach op takes Tensor, Tensor[] and Tensor![]");
    }
  }

  /// The parameter takes any tensor, so that a bundle's guard, not its declaration, tells a call
  /// what differs.
  void read_graph_tensor_type(std::string_view type, Parameter& parameter) {
    using Kind = ShapedTensor::Axis::Kind;
    if (!is_capital(type.front())) parse_dtype(type);
    parameter.dtypes = DTypeSet::named("any");
    parameter.is_written = in_.accept("!");
    if (type != "Tensor") {
      in_.expect("[");
      op_.inputs.push_back({.type = std::string(type), .axes = read_axes(in_, {})});
      for (const ShapedTensor::Axis& axis : op_.inputs.back().axes) {
        if (axis.kind == Kind::group || axis.kind == Kind::lacking || !axis.at.empty()) {
          in_.error("a graph's shapes have only names and formulas; write Tensor for any shape");
        }
      }
    } else if (accept_brackets()) {
      parameter.type = ParameterType::tensor_list;
    }
  }

  void read_shape(std::string_view type, Parameter& parameter) {
    using Axis = ShapedTensor::Axis;
    if (!in_.accept("[")) in_.expected("the tensor's shape, as in T[M, K]");
    const auto& axes =
        op_.inputs.emplace_back(ShapedTensor{.type = std::string(type), .axes = read_axes(in_, {})})
            .axes;
    parameter.least_rank = std::ranges::count_if(axes, [](const Axis& axis) {
      return axis.at.empty() &&
             (axis.kind == Axis::Kind::single || axis.kind == Axis::Kind::formula);
    });
    if (std::ranges::count(axes, Axis::Kind::group, &Axis::kind) == 0) {
      parameter.most_rank = parameter.least_rank;
    }
  }

  void read_choices(Parameter& parameter) {
    do {
      parameter.choices.push_back(in_.quoted());
    } while (in_.accept("|"));
    in_.expect(">");
  }

  void read_default(Parameter& parameter) {
    Value value = parse_value(in_);
    if (const auto problem = conform(value, parameter)) in_.error("the default of " + *problem);
    const auto* number = value.as<Number>();
    const auto* list = value.as<List>();
    if (value.is<TensorPattern>() || (number != nullptr && !number->bits) ||
        (list != nullptr && !list->empty() && parameter.takes_tensors())) {
      in_.error("a default must be a plain value");
    }
    parameter.default_value = std::move(value);
  }

  Declaration::ResultType read_result_type() {
    const std::string name(in_.word("the dtype of the result"));
    const Parameter* parameter = op_.parameter(name);
    if (parameter != nullptr &&
        (parameter->type == ParameterType::dtype || parameter->takes_tensors())) {
      return Declaration::FromParameter{name};
    }
    if (name == "real") return Declaration::RealPart();
    if (name == "Tensor") return Declaration::Computed();
    return parse_dtype(name);
  }

  void read_results() {
    if (op_.form == Form::general) return read_shaped_results();
    if (op_.form != Form::graph) return read_result_types();
    const auto read_name = [&] {
      op_.results.push_back({.name = std::string(in_.word("the name of a result"))});
    };
    in_.accept("(") ? in_.items_until(")", read_name) : read_name();
  }

  void read_result_types() {
    op_.result_types.clear();
    if (!in_.accept("(")) return op_.result_types.push_back(read_result_type());
    if (op_.form != Form::elementwise && op_.form != Form::row) {
      in_.error("only an elementwise, row or general op can have several results");
    }
    in_.items_until(")", [&] {
      op_.result_types.push_back(read_result_type());
      if (is_word_start(in_.peek())) in_.word("a name");  // It is only for the reader.
    });
    if (op_.result_types.empty()) in_.error("an op needs a result");
  }

  void read_shaped_results() {
    if (!in_.accept("(")) {
      op_.results.emplace_back(read_made_tensor(in_, op_)).name = out_name;
      return;
    }
    in_.items_until(")", [&] {
      ShapedTensor result = read_made_tensor(in_, op_);
      result.name = read_new_name("the name of the result");
      op_.results.push_back(std::move(result));
    });
  }

  void check_effect() const {
    if (op_.results.empty() && std::ranges::none_of(op_.schema, &Parameter::is_written)) {
      in_.error(
          "the op has no effect: give it a result with ->, or mark a tensor as written with !");
    }
  }

  void check_general() {
    check_input_shapes(op_);
    if (op_.takes_epilogue && op_.results.size() != 1)
      in_.error("an epilogue needs just one result");
    if (op_.steps.empty()) in_.expected("body(...), cpu(...), cuda(...) or triton(...)");
    if (std::ranges::any_of(op_.steps, &Step::is_triton)) check_triton();
    for (const Step& step : op_.steps) {
      if (step.is_triton) continue;
      if (step.grid.empty() != step.block.empty() || step.grid.empty() != step.has_points ||
          (step.grid.empty() && step.shared_bytes != 0)) {
        fail("{} needs either over(...), or both grid(...) and block(...)", step.call);
      }
      Expr threads = 1;
      for (const Expr& size : step.block) threads = threads * size;
      if (is_less(1024, threads) == 1)
        fail("a block can have 1024 threads, not {}", threads.number());
    }
    for (const ShapedTensor& input : op_.inputs) {
      if (input.fit != ShapedTensor::Fit::expand) continue;
      Parameter& parameter = *std::ranges::find(op_.schema, input.name, &Parameter::name);
      parameter.least_rank = 0;
    }
  }

  void check_triton() {
    for (const Step& step : op_.steps) {
      if (!step.is_triton) fail("an op with triton(...) can have no other kind of launch");
      if (step.grid.empty() || step.has_points || !step.block.empty() || step.shared_bytes != 0) {
        fail("triton({}) needs grid(...), and no over, block or shared", step.function());
      }
    }
    if (op_.takes_epilogue || !op_.errors.empty() || !op_.definitions.empty() || op_.fast_math)
      fail("an op with triton(...) cannot have epilogue, fails or options");
    // A kernel that is not told a tensor's strides takes it to be contiguous.
    for (auto* tensors : {&op_.inputs, &op_.results}) {
      for (ShapedTensor& tensor : *tensors) {
        tensor.is_pointer |= std::ranges::none_of(op_.steps, [&](const Step& step) {
          return step.call.find(tensor.name + ".stride") != std::string::npos;
        });
      }
    }
  }

  /// These forms give a meaning to some parameters' names.
  void check_dimension_parameters() const {
    using enum ParameterType;
    const auto require = [&](std::string_view name, std::string_view wanted, auto... types) {
      const Parameter* parameter = op_.parameter(name);
      if (parameter != nullptr && ((parameter->type != types) && ...)) {
        fail("{} must be declared as {}", name, wanted);
      }
    };
    require("dim", "int or int[]", integer, integer_list, none);
    require("keepdim", "bool", boolean);
  }

  void add_out() {
    const bool writes = std::ranges::any_of(op_.schema, &Parameter::is_written);
    if (has_shapes() ? op_.results.empty() : writes) return;
    const bool is_list = op_.results.size() > 1 || op_.result_types.size() > 1 ||
                         (op_.form == Form::foreach && op_.joined.empty());
    op_.schema.push_back({.name = std::string(out_name),
                          .type = is_list ? ParameterType::tensor_list : ParameterType::tensor,
                          .optional = true,
                          .keyword_only = true,
                          .dtypes = DTypeSet::named("any"),
                          .default_value = None{}});
  }

  Scanner in_;
  Declaration op_;
};

}  // namespace

std::string Step::function() const {
  return std::string(trim(std::string_view(call).substr(0, call.find('('))));
}

std::span<const Parameter> Declaration::parameters() const {
  return std::span(schema).first(schema.size() - (has_result() ? 1 : 0));
}

const Parameter* Declaration::parameter(std::string_view wanted) const {
  const auto found = std::ranges::find(schema, wanted, &Parameter::name);
  return found == schema.end() ? nullptr : &*found;
}

Declaration parse_declaration(std::string_view text, const Declaration* previous) {
  constexpr std::string_view ditto = "ditto";
  std::string whole(trim(text));
  if (whole.ends_with(ditto) && whole.size() > ditto.size() &&
      !is_word_part(whole[whole.size() - ditto.size() - 1])) {
    if (previous == nullptr)
      fail("ditto repeats the clauses of the declaration above, but there is none");
    whole.replace(whole.size() - ditto.size(), ditto.size(), previous->text, previous->clauses_at);
  }
  limits::declaration_bytes.check(whole.size());
  if (whole.find('\n') != std::string::npos) fail("a declaration must be one line");
  return DeclarationParser(trim(whole)).parse();
}

}  // namespace kernary
