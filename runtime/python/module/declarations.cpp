#include "runtime/python/module/declarations.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/plan.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/op_type.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

/// As a PyTorch schema spells it.
std::string schema_type_of(const Parameter& parameter) {
  switch (parameter.may_be_list ? ParameterType::tensor_list : parameter.type) {
    case ParameterType::tensor:
      return "Tensor";
    case ParameterType::tensor_list:
      return parameter.optional_items ? "Tensor?[]" : "Tensor[]";
    case ParameterType::scalar:
      return "Scalar";
    case ParameterType::integer:
      return "int";
    case ParameterType::integer_list:
      return parameter.length != 0 ? fmt::format("int[{}]", parameter.length) : "int[]";
    case ParameterType::boolean:
      return "bool";
    case ParameterType::string:
      return "str";
    case ParameterType::dtype:
      return "ScalarType";
    case ParameterType::device:
      return "Device";
    case ParameterType::none:
      break;
  }
  return "None";
}

nb::dict describe(const Parameter& parameter) {
  nb::dict facts;
  facts["name"] = text_of(parameter.name);
  facts["type"] = text_of(schema_type_of(parameter));
  facts["is_optional"] = parameter.optional;
  facts["is_keyword_only"] = parameter.keyword_only;
  facts["is_written"] = parameter.is_written;
  facts["default"] =
      parameter.default_value ? text_of(to_string(*parameter.default_value)) : nb::none();
  return facts;
}

nb::list describe(const OpDefinition& op) {
  nb::list all;
  for (const Declaration& overload : op.overloads()) {
    nb::list parameters;
    for (const Parameter& parameter : overload.parameters()) parameters.append(describe(parameter));
    nb::dict facts;
    facts["parameters"] = parameters;
    facts["result_count"] =
        overload.has_result() ? std::max(overload.results.size(), overload.result_types.size()) : 0;
    facts["returns_list"] = returns_tensor_list(overload);
    all.append(facts);
  }
  return all;
}

/// None if there is no such built-in.
nb::object describe_built_in(std::string_view name) {
  const bool is_foreach = name.starts_with(foreach_prefix);
  auto op = OpDefinition::built_in(is_foreach ? name.substr(foreach_prefix.size()) : name);
  if (op && is_foreach) op = op->over_lists();
  return op ? nb::object(describe(*op)) : nb::none();
}

/// Each symbol's value is an int or a `torch.SymInt`, and so is the result.
nb::object evaluate_in_python(const Expr& expr, const nb::dict& symbols) {
  if (expr.is_number()) return nb::int_(expr.number());
  if (expr.operands().empty()) return symbols[text_of(expr.symbol_name())];
  const nb::object a = evaluate_in_python(expr.operands()[0], symbols);
  const nb::object b = evaluate_in_python(expr.operands()[1], symbols);
  switch (expr.op()) {
    case Expr::Operator::add:
      return a + b;
    case Expr::Operator::multiply:
      return a * b;
    case Expr::Operator::ceil_divide:
      return (a + b - nb::int_(1)).floor_div(b);
    case Expr::Operator::modulo:
      return a - (a.floor_div(b) * b);
    case Expr::Operator::min:
      return nb::module_::import_("torch").attr("sym_min")(a, b);
    case Expr::Operator::max:
      return nb::module_::import_("torch").attr("sym_max")(a, b);
    case Expr::Operator::less:
      return nb::int_(a < b ? 1 : 0);
    case Expr::Operator::equal:
      break;
  }
  return nb::int_(a.equal(b) ? 1 : 0);
}

/// The sizes of each new output, for all the calls that match a guard. Throws if there is no one
/// answer, as when two symbols must be equal.
nb::list output_sizes(nb::handle op, std::string_view guard, const nb::dict& symbols) {
  const OpDefinition& definition = callable_of(op).definition();
  const Binding binding = definition.bind(parse_guard(guard));
  const Plan plan = make_plan(definition.overloads()[binding.overload], binding.guard);
  nb::list outputs;
  for (const Recipe::Output& output : plan.recipe.outputs) {
    if (!output.argument.empty()) continue;
    nb::list sizes;
    for (const Expr& size : output.sizes) sizes.append(evaluate_in_python(size, symbols));
    outputs.append(sizes);
  }
  return outputs;
}

nb::list input_files(nb::handle op) {
  nb::list paths;
  for (const std::filesystem::path& path : callable_of(op).definition().input_files()) {
    paths.append(nb::steal(PyUnicode_DecodeFSDefault(path.c_str())));
  }
  return paths;
}

nb::dict library_dtype_names() {
  nb::dict names;
  for (const DTypeInfo& each : dtype_table) names[text_of(each.name)] = text_of(each.library_name);
  return names;
}

}  // namespace

void define_declarations(nb::module_& module) {
  module.def("built_in", describe_built_in);
  module.def("declarations", [](nb::handle op) { return describe(callable_of(op).definition()); });
  module.def("input_files", input_files);
  module.def("output_sizes", output_sizes);
  module.def("library_dtype_names", library_dtype_names);
}

}  // namespace kernary::python
