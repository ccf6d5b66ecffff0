#include <algorithm>

#include "cache/notation.h"
#include "cache/schema.h"
#include "cache/text.h"

namespace kernary {
namespace {

bool is_constant(const Value& value, Kind kind) {
  const auto* number = value.as<Number>();
  return number != nullptr && number->kind == kind && number->bits;
}

/// What a bare word means for a parameter of this type, or the word itself if nothing.
Value meaning(const Word& word, const Parameter& parameter) {
  if (parameter.takes_run_time_number()) {
    for (const Kind kind : {Kind::boolean, Kind::integer, Kind::floating}) {
      if (word.text == to_string(kind)) return Number::any(kind);
    }
  }
  if (parameter.type == ParameterType::string) return word.text;
  if (parameter.type == ParameterType::dtype) return parse_dtype(word.text);
  if (parameter.type == ParameterType::device) return parse_device(word.text);
  return word;
}

/// What the parameter wants, if the value is not that.
std::string_view unmet_type(const Value& value, ParameterType type) {
  const auto list_of = [&](auto accepts) {
    return value.is<List>() && std::ranges::all_of(*value.as<List>(), accepts);
  };
  switch (type) {
    case ParameterType::tensor:
      return value.is<TensorPattern>() || value.is<Number>() ? "" : "a tensor or a number";
    case ParameterType::tensor_list:
      return list_of([](const Value& item) { return item.is<TensorPattern>(); })
                 ? ""
                 : "a list of tensors";
    case ParameterType::scalar:
      return value.is<Number>() ? "" : "a number";
    case ParameterType::integer:
      return is_constant(value, Kind::integer) ? "" : "an integer";
    case ParameterType::integer_list:
      return list_of([](const Value& item) { return is_constant(item, Kind::integer); })
                 ? ""
                 : "a list of integers";
    case ParameterType::boolean:
      return is_constant(value, Kind::boolean) ? "" : "true or false";
    case ParameterType::string:
      return value.is<std::string>() ? "" : "a string";
    case ParameterType::dtype:
      return value.is<DType>() ? "" : "a dtype";
    case ParameterType::device:
      return value.is<Device>() ? "" : "a device";
    case ParameterType::none:
      return "none";
  }
  return "";
}

std::optional<DType> run_time_dtype(const Value& value) {
  if (const auto* tensor = value.as<TensorPattern>()) return tensor->dtype;
  if (const auto* number = value.as<Number>()) return number->dtype();
  return std::nullopt;
}

}  // namespace

std::optional<std::string> conform(Value& value, const Parameter& parameter) {
  if (value.is<None>() && (parameter.optional || parameter.type == ParameterType::none)) {
    return std::nullopt;
  }
  if (const auto* word = value.as<Word>()) value = meaning(*word, parameter);
  if (parameter.type == ParameterType::integer_list && is_constant(value, Kind::integer)) {
    value = List{value};
  }
  if (const std::string_view wanted = unmet_type(value, parameter.type); !wanted.empty()) {
    const bool may_be_a_path = value.is<Word>() && parameter.type == ParameterType::tensor;
    return fmt::format(
        "{} must be {}, not {}{}", parameter.name, wanted, to_string(value),
        may_be_a_path ? "; write metadata such as f32[2,3], or a path that ends in .npy" : "");
  }
  if (const auto dtype = run_time_dtype(value); dtype && !parameter.dtypes.has(*dtype)) {
    if (const auto* number = value.as<Number>()) {
      return fmt::format("{} cannot be {}: it takes no {} here", parameter.name, to_string(value),
                         to_string(number->kind));
    }
    return fmt::format("{} cannot be {}; its dtype must be one of {}", parameter.name,
                       to_string(value), to_string(parameter.dtypes));
  }
  const auto* text = value.as<std::string>();
  if (text != nullptr && !parameter.choices.empty() &&
      std::ranges::count(parameter.choices, *text) == 0) {
    return fmt::format("{} must be \"{}\", not {}", parameter.name,
                       fmt::join(parameter.choices, "\" or \""), to_string(value));
  }
  return std::nullopt;
}

}  // namespace kernary
