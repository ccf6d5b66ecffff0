#include "runtime/python/module/declarations.h"

#include "cache/guard/notation.h"
#include "runtime/jit/engine.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/op_type.h"
#include "runtime/python/module/values.h"

namespace kernary::python {
namespace {

// Each is in the order of its enum.
constexpr std::array form_names = {"elementwise", "reduction", "row", "general", "foreach"};
constexpr std::array type_names = {"Tensor", "Tensor[]", "Scalar",     "int",    "int[]",
                                   "bool",   "str",      "ScalarType", "Device", "None"};
constexpr std::array operator_names = {"add", "multiply", "ceil_divide", "modulo",
                                       "min", "max",      "less"};

nb::dict describe(const Parameter& parameter) {
  nb::dict facts;
  facts["name"] = text_of(parameter.name);
  facts["type"] = type_names.at(static_cast<std::size_t>(
      parameter.may_be_list ? ParameterType::tensor_list : parameter.type));
  facts["is_optional"] = parameter.optional;
  facts["has_optional_items"] = parameter.optional_items;
  facts["is_keyword_only"] = parameter.keyword_only;
  facts["is_written"] = parameter.is_written;
  facts["default"] =
      parameter.default_value ? text_of(to_string(*parameter.default_value)) : nb::none();
  return facts;
}

nb::list describe(const std::vector<Declaration>& overloads) {
  nb::list all;
  for (const Declaration& overload : overloads) {
    nb::list parameters;
    for (const Parameter& parameter : overload.parameters()) parameters.append(describe(parameter));
    nb::dict facts;
    facts["form"] = form_names.at(static_cast<std::size_t>(overload.form));
    facts["parameters"] = parameters;
    facts["result_count"] =
        overload.has_result() ? std::max<std::size_t>(overload.results.size(), 1) : 0;
    facts["returns_list"] = overload.returns_list();
    all.append(facts);
  }
  return all;
}

nb::dict built_ins() {
  nb::dict all;
  for (const std::string_view name : built_in_names()) {
    const OpDefinition op = OpDefinition::built_in(name).value();
    all[text_of(name)] = describe(op.overloads());
    if (const auto over_lists = op.over_lists()) {
      all[text_of(over_lists->name())] = describe(over_lists->overloads());
    }
  }
  return all;
}

/// An integer, a symbol's name, or an operator's name and two more.
nb::object tree_of(const Expr& expr) {
  if (expr.is_number()) return nb::int_(expr.number());
  if (expr.operands().empty()) return text_of(expr.symbol_name());
  return nb::make_tuple(operator_names.at(static_cast<std::size_t>(expr.op())),
                        tree_of(expr.operands()[0]), tree_of(expr.operands()[1]));
}

/// The sizes of each new output, for all the calls that match a guard.
nb::list output_sizes(nb::handle op, const char* guard) {
  const std::shared_ptr<Finder> finder = callable_of(op).callee().slot->current().finder;
  const Binding binding = finder->op().bind(parse_guard(guard));
  const Plan plan = make_plan(finder->op().overloads()[binding.overload], binding.guard);
  nb::list outputs;
  for (const Recipe::Output& output : plan.recipe.outputs) {
    nb::list sizes;
    for (const Expr& size : output.sizes) sizes.append(tree_of(size));
    if (output.argument.empty()) outputs.append(sizes);
  }
  return outputs;
}

nb::object explain_text(nb::handle op, const char* call) {
  return to_python(callable_of(op).callee().engine->explain(call));
}

}  // namespace

void define_declarations(nb::module_& module) {
  module.def("built_ins", built_ins);
  module.def("declarations", [](nb::handle op) { return describe(callable_of(op).overloads()); });
  module.def("output_sizes", output_sizes);
  module.def("explain_text", explain_text);
}

}  // namespace kernary::python
