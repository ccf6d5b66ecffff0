#include "compiler/declaration.h"

#include <algorithm>

#include "cache/notation.h"
#include "cache/text.h"

namespace kernary {
namespace {

class DeclarationParser {
 public:
  explicit DeclarationParser(std::string_view text) : in_(text) { declaration_.text = text; }

  Declaration parse() && {
    if (!in_.accept("elementwise")) in_.expected("the form of the op, which is 'elementwise'");
    declaration_.name = in_.word("the name of the op");
    declaration_.body = declaration_.name;
    read_parameters();
    if (in_.accept("->")) read_result();
    while (!in_.at_end()) read_clause();
    declaration_.schema.push_back({.name = std::string(out_name),
                                   .optional = true,
                                   .keyword_only = true,
                                   .default_value = None{}});
    return std::move(declaration_);
  }

 private:
  void read_parameters() {
    bool keyword_only = false;
    in_.expect("(");
    in_.items_until(")", [&] {
      if (in_.accept("*")) {
        keyword_only = true;
        return;
      }
      Parameter parameter = read_type();
      parameter.keyword_only = keyword_only;
      parameter.name = in_.word("the name of the parameter");
      if (parameter.name == out_name) in_.error("every op has 'out' already; do not declare it");
      if (find(parameter.name) != nullptr) in_.error("two parameters are named " + parameter.name);
      if (in_.accept("=")) read_default(parameter);
      declaration_.schema.push_back(std::move(parameter));
    });
    if (std::ranges::count(declaration_.schema, ParameterType::tensor, &Parameter::type) == 0) {
      in_.error("an elementwise op needs a Tensor parameter");
    }
  }

  Parameter read_type() {
    using enum ParameterType;
    Parameter parameter;
    const Scanner start = in_;
    const std::string_view name = in_.word("the type of a parameter");
    if (name == "Tensor" || name == "Scalar") {
      parameter.type = name == "Tensor" ? tensor : scalar;
      if (in_.accept("<")) parameter.dtypes = read_dtypes("|", ">");
      if (in_.peek() == '[') in_.error("an elementwise op cannot take a list of tensors");
    } else if (name == "float") {
      parameter.type = scalar;
      parameter.dtypes = DTypeSet::named("i64") |= DTypeSet::named("f64");
    } else if (name == "int") {
      parameter.type = in_.accept("[]") ? integer_list : integer;
    } else if (name == "str") {
      parameter.type = string;
      if (in_.accept("<")) read_choices(parameter);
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
                              suggestion(name, {"Tensor", "Scalar", "float", "int", "str", "bool",
                                                "dtype", "Device", "none"})));
    }
    parameter.optional = in_.accept("?");
    return parameter;
  }

  void read_choices(Parameter& parameter) {
    do {
      parameter.choices.push_back(in_.quoted());
    } while (in_.accept("|"));
    in_.expect(">");
  }

  DTypeSet read_dtypes(std::string_view separator, std::string_view close) {
    DTypeSet set;
    do {
      set |= DTypeSet::named(in_.word("a dtype, or one of int, float and complex"));
    } while (in_.accept(separator));
    in_.expect(close);
    return set;
  }

  void read_default(Parameter& parameter) {
    Value value = parse_value(in_);
    if (const auto problem = conform(value, parameter)) in_.error("the default of " + *problem);
    const auto* number = value.as<Number>();
    if (value.is<TensorPattern>() || (number != nullptr && !number->bits)) {
      in_.error("a default must be a plain value");
    }
    parameter.default_value = std::move(value);
  }

  void read_result() {
    const std::string name(in_.word("the dtype of the result"));
    const Parameter* parameter = find(name);
    if (parameter != nullptr && parameter->type == ParameterType::dtype) {
      declaration_.result = Declaration::FromParameter{name};
    } else if (name == "real") {
      declaration_.result = Declaration::RealPart{};
    } else if (name != "Tensor") {
      declaration_.result = parse_dtype(name);
    }
  }

  void read_clause() {
    const Scanner start = in_;
    const std::string_view name = in_.word("a clause");
    if (name == "to_float") {
      declaration_.to_float = true;
    } else if (name == "exact_out") {
      declaration_.exact_out = true;
    } else if (name == "dtypes") {
      in_.expect("(");
      declaration_.dtypes = read_dtypes(",", ")");
    } else if (name == "unpromoted") {
      read_operands(declaration_.unpromoted);
    } else if (name == "wrap") {
      read_operands(declaration_.wrap);
    } else if (name == "precise") {
      read_operands(declaration_.precise);
    } else if (name == "body") {
      read_items([&] { declaration_.body = in_.word("the name of a function"); });
    } else if (name == "fails") {
      read_items([&] { declaration_.errors.push_back(in_.quoted()); });
    } else if (name == "revision") {
      read_items([&] { declaration_.revision = in_.integer(); });
    } else if (name == "options") {
      read_items([&] { read_option(in_.quoted()); });
    } else {
      start.error(
          fmt::format("unknown clause '{}'{}", name,
                      suggestion(name, {"to_float", "exact_out", "dtypes", "unpromoted", "wrap",
                                        "precise", "body", "fails", "revision", "options"})));
    }
  }

  template <class ReadItem>
  void read_items(ReadItem read_item) {
    in_.expect("(");
    in_.items_until(")", read_item);
  }

  void read_operands(std::vector<std::string>& names) {
    read_items([&] {
      names.emplace_back(in_.word("the name of a parameter"));
      const Parameter* parameter = find(names.back());
      if (parameter == nullptr || !parameter->takes_run_time_number()) {
        in_.error(names.back() + " is not a Tensor or Scalar parameter");
      }
    });
  }

  void read_option(const std::string& option) {
    if (option.size() > 2 && option.starts_with("-D")) {
      declaration_.definitions.push_back(option.substr(2));
    } else if (option.size() > 2 && option.starts_with("-I")) {
      declaration_.include_folders.push_back(option.substr(2));
    } else if (option == "-ffast-math") {
      declaration_.fast_math = true;
    } else {
      in_.error(fmt::format(
          "unknown option '{}'; the options are -DNAME[=VALUE], -IFOLDER and -ffast-math", option));
    }
  }

  [[nodiscard]] const Parameter* find(std::string_view name) const {
    const auto found = std::ranges::find(declaration_.schema, name, &Parameter::name);
    return found == declaration_.schema.end() ? nullptr : &*found;
  }

  Scanner in_;
  Declaration declaration_;
};

}  // namespace

Declaration parse_declaration(std::string_view text) {
  return DeclarationParser(trim(text)).parse();
}

}  // namespace kernary
