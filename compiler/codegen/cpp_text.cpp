#include "compiler/codegen/cpp_text.h"

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/driver/protocol.h"
#include "compiler/plan/promotion.h"

namespace kernary::cpp_text {
namespace {

std::string integer_literal(const Value& value) {
  // Through u64, because the lowest i64 has no literal.
  return fmt::format("i64({}ULL)", value.as<Number>()->bits.value_or(0));
}

/// Octal escapes have a fixed length, and leave nothing to a compiler's idea of encodings or
/// trigraphs.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    literal += is_word_part(c) ? std::string(1, c)
                               : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string_view constant_type(ParameterType type) {
  if (type == ParameterType::integer) return "i64";
  if (type == ParameterType::integer_list) return "IntList";
  return type == ParameterType::boolean ? "bool" : "Choice";
}

/// An empty value is none.
std::string optional_of(std::string_view type, std::string_view value) {
  return fmt::format("Optional<{}>{{{}{}}}", type, value.empty() ? "" : "true, ", value);
}

std::string in_one_line(std::string_view statements) {
  return fmt::format("{}", fmt::join(split(statements, '\n'), " "));
}

/// How some of a nest's inputs reach the author's code.
struct Passing {
  std::string prefix = "x";
  std::vector<std::string> parameters;    ///< One for each run-time value.
  std::vector<std::string> arguments;     ///< One for each input.
  std::vector<std::string> tensor_types;  ///< Likewise: void unless it is a tensor.
  std::vector<std::string> written;       ///< The new values of the tensors that it changes.
  std::vector<std::pair<std::size_t, std::string>> references;  ///< Their places and names.
  std::string statements;

  struct ExactNumber {
    std::size_t place;
    std::string_view type;  ///< What it becomes, unless its parameter says otherwise.
  };
  std::vector<ExactNumber> exact_numbers;

  /// A run-time value is a parameter of the generated function, unless `value` gives it.
  void add(const LoopNest::Input& input, std::string_view value = {}) {
    const std::string name = prefix + std::to_string(arguments.size());
    const Parameter& parameter = *input.parameter;
    const auto* tensor = std::get_if<LoopNest::Tensor>(&input.value);
    tensor_types.emplace_back(tensor != nullptr ? to_string(widened(tensor->used)) : "void");
    if (const auto* fixed = std::get_if<LoopNest::Constant>(&input.value)) {
      arguments.push_back(constant(*fixed, parameter.optional, name, statements));
      return;
    }
    if (const auto* absent = std::get_if<LoopNest::Absent>(&input.value)) {
      arguments.push_back(optional_of(to_string(widened(absent->used)), ""));
      if (parameter.is_written) arguments.back() = held(name, arguments.back());
      return;
    }
    const auto* number = std::get_if<LoopNest::RunTimeNumber>(&input.value);
    const DType used = tensor != nullptr ? tensor->used : number->used;
    const std::string_view type = to_string(widened(used));
    const bool is_exact = number != nullptr && number->exact;
    if (is_exact) exact_numbers.push_back({arguments.size(), type});
    std::string argument = name;
    if (value.empty()) {
      parameters.push_back(fmt::format("{} {}", is_exact ? "GivenNumber" : type, name));
    } else if (is_exact) {
      statements += fmt::format("    const detail::GivenNumber {} = {};\n", name, value);
    } else {
      argument = fmt::format("detail::number<{}{}>({})", widened(used) != used ? "detail::" : "",
                             to_string(used), value);
    }
    if (parameter.optional) argument = optional_of(type, argument);
    if (parameter.is_written) {
      if (parameter.optional) argument = held(name, argument);
      references.emplace_back(arguments.size(), parameter.name);
      written.push_back(parameter.optional ? argument + ".value" : argument);
    }
    arguments.push_back(std::move(argument));
  }

  void add_own(std::string parameter, std::string argument) {
    if (!parameter.empty()) parameters.push_back(std::move(parameter));
    arguments.push_back(std::move(argument));
    tensor_types.emplace_back("void");
  }

  /// The arguments between `open` and `close`. This is the last step, since the type of each exact
  /// number is found by trying that call.
  std::string call(std::string_view open, std::string_view close) {
    std::vector<std::string> usual = arguments;
    for (const auto& [place, type] : exact_numbers) usual[place] = fmt::format("{}()", type);
    for (const auto& [place, type] : exact_numbers) {
      const auto probe = [&, at = place](std::string_view argument) {
        std::vector<std::string> tried = usual;
        tried[at] = argument;
        return fmt::format("[&](auto probe) -> decltype(void({}{}{})) {{}}", open,
                           fmt::join(tried, ", "), close);
      };
      const std::string given = std::exchange(arguments[place], arguments[place] + "_taken");
      statements += fmt::format("    auto {} = detail::scalar_argument<{}>({}, {}, {});\n",
                                arguments[place], type, given, probe("{probe}"), probe("probe"));
    }
    return fmt::format("{}{}{}", open, fmt::join(arguments, ", "), close);
  }

 private:
  /// A variable that has the value, so that it can be passed by reference.
  std::string held(const std::string& name, std::string_view value) {
    statements += fmt::format("    auto optional_{} = {};\n", name, value);
    return "optional_" + name;
  }
};

bool is_run_time(const LoopNest::Input& input) {
  return std::holds_alternative<LoopNest::Tensor>(input.value) ||
         std::holds_alternative<LoopNest::RunTimeNumber>(input.value);
}

/// Without `values`, they are parameters.
std::string pass_to_body(Passing& passing, const Declaration& declaration, const LoopNest& nest,
                         std::string_view name_space, std::span<const std::string> values = {}) {
  if (declaration.form == Declaration::Form::row) {
    passing.add_own(fmt::format("Row<{}>& row", to_string(widened(nest.computed))), "row");
  }
  for (std::size_t next = 0; const LoopNest::Input& input : nest.inputs) {
    passing.add(input, is_run_time(input) && next < values.size() ? values[next++] : "");
  }
  if (!declaration.errors.empty()) passing.add_own("", "status");
  return passing.call(fmt::format("{}::{}(", name_space, declaration.body), ")");
}

}  // namespace

std::string element(const LoopNest::Tensor& tensor) {
  const std::string keys = tensor.negative || tensor.conjugate
                               ? fmt::format(", {}, {}", tensor.negative, tensor.conjugate)
                               : "";
  return fmt::format("Element<{}, {}{}>", to_string(tensor.stored), to_string(tensor.used), keys);
}

std::string constant(const LoopNest::Constant& constant, bool optional, std::string_view name,
                     std::string& statements) {
  const std::string_view type = constant_type(constant.type);
  std::string value;
  if (const auto* list = constant.value.as<List>(); list != nullptr && !list->empty()) {
    statements += fmt::format("    static constexpr i64 {}_items[] = {{{}}};\n", name,
                              join(*list, ", ", integer_literal));
    value = fmt::format("IntList({}_items, {})", name, list->size());
  } else if (constant.type == ParameterType::integer && constant.value.is<Number>()) {
    value = integer_literal(constant.value);
  } else if (const auto* text = constant.value.as<std::string>()) {
    value = fmt::format("Choice({})", string_literal(*text));
  } else if (!constant.value.is<None>()) {
    value = fmt::format("{}({})", type, list != nullptr ? "" : to_string(constant.value));
  }
  return optional ? optional_of(type, value) : value;
}

std::string program(const Declaration& declaration, std::string_view generated) {
  // A row body also runs in passes in which its later reductions give made-up values.
  std::string text = declaration.form == Declaration::Form::row ? "#define NDEBUG 1\n" : "";
  for (std::string definition : declaration.definitions) {
    const std::size_t equals = definition.find('=');
    text += "#define " +
            (equals == std::string::npos ? definition + " 1" : definition.replace(equals, 1, " ")) +
            "\n";
  }
  return text + fmt::format(
                    "namespace kernary::kernel {{\n{}#include \"/source/0.h\"\n}}\n\n"
                    "namespace kernary::detail {{\n{}}}\n",
                    declaration.fast_math ? "KERNARY_FAST_MATH\n" : "", generated);
}

std::string at_declaration(std::string_view line) {
  return fmt::format("#line KERNARY_DECLARATION \"/source/0.h\"\n{}\n#line 1 \"{}\"\n", line,
                     protocol::main_path);
}

std::string agreed(std::string_view name, std::int64_t value) {
  return fmt::format("static_assert({} == {});\n", name, value);
}

BodyCall call_of(const Declaration& declaration, const LoopNest& nest, std::string_view name_space,
                 std::span<const std::string> values, std::string_view prefix) {
  Passing passing{.prefix = std::string(prefix)};
  if (declaration.form != Declaration::Form::reduction) {
    std::string expression = pass_to_body(passing, declaration, nest, name_space, values);
    const auto first = passing.arguments.begin() + (declaration.form == Declaration::Form::row);
    return {passing.statements, std::move(expression), {first, first + std::ssize(nest.inputs)}};
  }
  Passing mapped{.prefix = passing.prefix + "mapped"};
  for (std::size_t next = 0; const LoopNest::Input& input : nest.inputs) {
    (input.parameter->takes_tensors() ? mapped : passing)
        .add(input, is_run_time(input) ? values[next++] : "");
  }
  BodyCall call;
  call.expression = passing.call(
      fmt::format("{}::{}<{}>{{", name_space, declaration.body, to_string(widened(nest.computed))),
      "}");
  call.statements = std::move(passing.statements);
  auto next_mapped = mapped.arguments.begin();
  auto next_member = passing.arguments.begin();
  for (const LoopNest::Input& input : nest.inputs) {
    call.arguments.push_back(input.parameter->takes_tensors() ? *next_mapped++ : *next_member++);
  }
  return call;
}

std::string body(const Declaration& declaration, const LoopNest& nest, std::size_t number) {
  Passing passing;
  const std::string call = pass_to_body(passing, declaration, nest, "kernel");
  const std::string check = fmt::format(
      "template <class Given> constexpr bool body{0}_narrows = requires {{ narrows(Given(), "
      "kernel::{1}); }}; static_assert(!body{0}_narrows<Types<{2}>>, \"the body's parameters "
      "cannot "
      "hold this call's values: make it a template, or limit the op with dtypes(...)\");",
      number, declaration.body, fmt::join(passing.tensor_types, ", "));
  std::string result = fmt::format("return as_element({});  // It must return a number.", call);
  if (const std::size_t count = declaration.result_types.size(); count > 1) {
    result = fmt::format("return as_results<{}>({});", count, call);
  } else if (!passing.written.empty()) {
    result = fmt::format("static_cast<void>({}); return together({});", call,
                         fmt::join(passing.written, ", "));
  }
  passing.statements = at_declaration(in_one_line(passing.statements));
  for (const auto& [position, name] : passing.references) {
    std::vector<std::string> arguments = passing.arguments;
    const std::string own = std::exchange(arguments[position], "Copy()");
    passing.statements += at_declaration(
        fmt::format("static_assert(![]<class Copy>(Copy*) {{ return requires {{ kernel::{}({}); "
                    "}}; }}(static_cast<decltype({})*>(nullptr)), "
                    "\"the body must take the element of {} by reference, to change it\");",
                    declaration.body, fmt::join(arguments, ", "), own, name));
  }
  return fmt::format(
      "{}template <>\nstruct Body<{}> {{\n  Status& status;\n  auto operator()({}) const {{\n{}{}  "
      "}}\n}};\n",
      at_declaration(check), number, fmt::join(passing.parameters, ", "), passing.statements,
      at_declaration(result));
}

std::string reducer(const Declaration& declaration, const LoopNest& nest) {
  Passing mapped;
  Passing members;
  members.parameters = {"Status& given"};
  std::vector<std::string_view> member_names;
  for (const LoopNest::Input& input : nest.inputs) {
    (input.parameter->takes_tensors() ? mapped : members).add(input);
    if (!input.parameter->takes_tensors()) member_names.emplace_back(input.parameter->name);
  }
  if (declaration.indexed) mapped.add_own("i64 index", "index");
  if (!declaration.errors.empty()) mapped.add_own("", "status");
  const std::string made = members.call("Reducer{", "}");
  const std::string type =
      fmt::format("kernel::{}<{}>", declaration.body, to_string(widened(nest.computed)));
  // A line each, because the compiler quotes the one that is at fault, comment and all.
  const std::vector<std::string> lines = {
      fmt::format("using Reducer = {};  // A reduction's body is a class template.", type),
      "mutable Reducer reducer; using State = decltype(reducer.identity());",
      fmt::format(
          R"(static_assert(sizeof(State) <= {0}, "a reduction's state can have {0} bytes at most");)",
          most_state_bytes),
      fmt::format("static Body make({}) {{ {}", fmt::join(members.parameters, ", "),
                  in_one_line(members.statements)),
      fmt::format("return {{given, {}}}; }}  // It needs a member for each of: {}", made,
                  fmt::join(member_names, ", ")),
      "State identity() const { return reducer.identity(); }",
      fmt::format("State operator()({}) const {{ auto mapped = reducer.map({});",
                  fmt::join(mapped.parameters, ", "), fmt::join(mapped.arguments, ", ")),
      R"(static_assert(is_same<decltype(mapped), State>, "map and identity must return one type");)",
      "return mapped; }",
      "State combine(State a, State b) const { return reducer.combine(a, b); }",
      "auto finish(State all, i64 count) const { return as_element(reducer.finish(all, count)); }",
  };
  return fmt::format("template <>\nstruct Body<0> {{\n  Status& status;\n{}}};\n",
                     join(lines, "", at_declaration));
}

std::string summary(const Declaration& declaration, const LoopNest& nest) {
  return fmt::format("{} computed in {}, stored as {}, in loops over {} dimension{}",
                     declaration.name, to_string(widened(nest.computed)),
                     join(nest.outputs, " and ",
                          [](const LoopNest::Tensor& output) { return to_string(output.stored); }),
                     nest.sizes.size(), nest.sizes.size() == 1 ? "" : "s");
}

}  // namespace kernary::cpp_text
