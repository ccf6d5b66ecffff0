#include "compiler/cpp_text.h"

#include "cache/notation.h"
#include "cache/text.h"
#include "compiler/promotion.h"

namespace kernary::cpp_text {
namespace {

std::string integer_literal(const Value& value) {
  // Through u64, because the lowest i64 has no literal.
  return fmt::format("i64({}ULL)", value.as<Number>()->bits.value_or(0));
}

std::string_view constant_type(ParameterType type) {
  if (type == ParameterType::integer) return "i64";
  if (type == ParameterType::integer_list) return "IntList";
  return type == ParameterType::boolean ? "bool" : "Choice";
}

/// An expression for the constant. A list also needs a definition, which goes into `statements`.
std::string constant(const Plan::Constant& constant, std::size_t position,
                     std::string& statements) {
  if (constant.type == ParameterType::integer) return integer_literal(constant.value);
  if (const auto* list = constant.value.as<List>()) {
    if (list->empty()) return "IntList()";
    statements += fmt::format("    constexpr i64 list{}[] = {{{}}};\n", position,
                              join(*list, ", ", integer_literal));
    return fmt::format("IntList(list{}, {})", position, list->size());
  }
  return fmt::format("{}({})", constant_type(constant.type), to_string(constant.value));
}

std::string user_source(const Declaration& declaration) {
  std::string text;
  for (std::string definition : declaration.definitions) {
    const std::size_t equals = definition.find('=');
    text += "#define " +
            (equals == std::string::npos ? definition + " 1" : definition.replace(equals, 1, " ")) +
            "\n";
  }
  text += "namespace kernary::kernel {\n";
  if (declaration.fast_math) text += "KERNARY_FAST_MATH\n";
  return text + "#include \"/source/0.h\"\n}\n";
}

}  // namespace

std::string element(const Plan::Tensor& tensor) {
  const std::string keys = tensor.negative || tensor.conjugate
                               ? fmt::format(", {}, {}", tensor.negative, tensor.conjugate)
                               : "";
  return fmt::format("Element<{}, {}{}>", to_string(tensor.stored), to_string(tensor.used), keys);
}

std::string body(const Declaration& declaration, const Plan& plan) {
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::vector<std::string> tensor_types;  // void for each other argument.
  std::string statements;
  for (const Plan::Input& input : plan.inputs) {
    const std::size_t position = arguments.size();
    std::string type;
    std::string value;
    if (const auto* fixed = std::get_if<Plan::Constant>(&input.value)) {
      type = constant_type(fixed->type);
      if (!fixed->value.is<None>()) value = constant(*fixed, position, statements);
    } else if (const auto* absent = std::get_if<Plan::Absent>(&input.value)) {
      type = to_string(widened(absent->used));
    } else {
      const auto* tensor = std::get_if<Plan::Tensor>(&input.value);
      type = to_string(widened(
          tensor != nullptr ? tensor->used : std::get<Plan::RunTimeNumber>(input.value).used));
      value = fmt::format("x{}", position);
      parameters.push_back(fmt::format("{} {}", type, value));
    }
    tensor_types.push_back(std::holds_alternative<Plan::Tensor>(input.value) ? type : "void");
    arguments.push_back(input.optional ? fmt::format("Optional<{}>{{{}{}}}", type,
                                                     value.empty() ? "" : "true, ", value)
                                       : value);
  }
  if (!declaration.errors.empty()) {
    arguments.emplace_back("status");
    tensor_types.emplace_back("void");
  }
  return user_source(declaration) +
         fmt::format(
             "\nnamespace kernary::detail {{\n"
             "template <class Given>\n"
             "constexpr bool body_narrows = requires {{ narrows(Given(), kernel::{2}); }};\n"
             "static_assert(!body_narrows<Types<{4}>>, \"the body's parameters cannot hold this "
             "call's values: \"\n"
             "              \"make it a template, or limit the op with dtypes(...)\");\n\n"
             "struct Body {{\n"
             "  Status& status;\n"
             "  auto operator()({0}) const {{\n"
             "{1}    return kernel::{2}({3});\n"
             "  }}\n"
             "}};\n"
             "}}\n",
             fmt::join(parameters, ", "), statements, declaration.body, fmt::join(arguments, ", "),
             fmt::join(tensor_types, ", "));
}

std::string summary(const Declaration& declaration, const Plan& plan, std::string_view loop) {
  return fmt::format("{} computed in {}, stored as {}; {} over {} dimension{}", declaration.name,
                     to_string(widened(plan.computed)), to_string(plan.output.stored), loop,
                     plan.sizes.size(), plan.sizes.size() == 1 ? "" : "s");
}

}  // namespace kernary::cpp_text
