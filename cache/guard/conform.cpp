#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/guard/schema.h"

namespace kernary {
namespace {

bool is_constant(const Value& value, Kind kind) {
  const auto* number = value.as<Number>();
  return number != nullptr && number->kind == kind && number->bits;
}

bool is_integer(const Value& value) {
  return is_constant(value, Kind::integer) || value.is<SymbolicSize>();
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
std::string_view unmet_type(const Value& value, const Parameter& parameter) {
  const auto list_of = [&](auto accepts) {
    return value.is<List>() && std::ranges::all_of(*value.as<List>(), accepts);
  };
  const auto is_item = [&](const Value& item) {
    return item.is<TensorPattern>() || (parameter.optional_items && item.is<None>());
  };
  switch (parameter.type) {
    case ParameterType::tensor:
      if (value.is<TensorPattern>() || value.is<Number>() || value.is<SymbolicSize>()) return "";
      if (!parameter.may_be_list) return "a tensor or a number";
      return list_of(is_item) ? "" : "a list of tensors, a tensor or a number";
    case ParameterType::tensor_list:
      return list_of(is_item) ? "" : "a list of tensors";
    case ParameterType::scalar:
      return value.is<Number>() || value.is<SymbolicSize>() ? "" : "a number";
    case ParameterType::integer:
      return is_integer(value) ? "" : "an integer";
    case ParameterType::integer_list:
      return list_of(is_integer) ? "" : "a list of integers";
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

std::optional<std::string> why_unsuited(const TensorPattern& tensor, std::string_view name,
                                        const Parameter& parameter) {
  if (parameter.takes(tensor)) return std::nullopt;
  const std::string start = fmt::format("{} cannot be {}; its", name, to_string(Value(tensor)));
  if (!parameter.dtypes.has(tensor.dtype)) {
    return fmt::format("{} dtype must be one of {}", start, to_string(parameter.dtypes));
  }
  const std::size_t least = parameter.least_rank;
  const std::size_t most = parameter.most_rank;
  const std::string wanted = least == most       ? std::to_string(least)
                             : most == max_rank  ? fmt::format("{} or more", least)
                             : most == least + 1 ? fmt::format("{} or {}", least, most)
                                                 : fmt::format("from {} to {}", least, most);
  return fmt::format("{} rank must be {}, not {}", start, wanted, tensor.sizes.size());
}

std::optional<std::string> why_unsuited(const std::string& text, const Parameter& parameter) {
  if (text.size() > limits::string_bytes.most) return limits::string_bytes.complaint();
  if (text.find('\0') != std::string::npos) return parameter.name + " cannot hold a NUL";
  if (parameter.choices.empty() || std::ranges::count(parameter.choices, text) != 0) {
    return std::nullopt;
  }
  const auto quoted = [](const std::string& each) { return to_string(Value(each)); };
  return fmt::format("{} must be {}, not {}", parameter.name,
                     join(parameter.choices, " or ", quoted), quoted(text));
}

}  // namespace

std::optional<std::string> conform(Value& value, const Parameter& parameter) {
  if (value.is<None>() && (parameter.optional || parameter.type == ParameterType::none)) {
    return std::nullopt;
  }
  if (const auto* word = value.as<Word>()) value = meaning(*word, parameter);
  if (parameter.type == ParameterType::integer_list && is_integer(value)) value = List{value};
  if (const std::string_view wanted = unmet_type(value, parameter); !wanted.empty()) {
    const bool may_be_a_path = value.is<Word>() && parameter.type == ParameterType::tensor;
    return fmt::format(
        "{} must be {}, not {}{}", parameter.name, wanted, to_string(value),
        may_be_a_path ? "; write metadata such as f32[2,3], or a path that ends in .npy" : "");
  }
  if (const auto* tensor = value.as<TensorPattern>()) {
    return why_unsuited(*tensor, parameter.name, parameter);
  }
  if (auto* list = value.as<List>()) {
    if (parameter.length != 0 && list->size() == 1)
      list->resize(parameter.length, Value(list->front()));
    if (parameter.length != 0 && list->size() != parameter.length) {
      return fmt::format("{} must have {} integers, not {}", parameter.name, parameter.length,
                         to_string(value));
    }
    for (std::size_t i = 0; i < list->size(); ++i) {
      const auto* tensor = (*list)[i].as<TensorPattern>();
      if (tensor == nullptr || parameter.takes(*tensor)) continue;
      return why_unsuited(*tensor, item_name(parameter.name, i), parameter);
    }
  }
  if (const auto* number = value.as<Number>();
      number != nullptr && !parameter.dtypes.has(number->dtype())) {
    return fmt::format("{} cannot be {}: it takes no {} here", parameter.name, to_string(value),
                       to_string(number->kind));
  }
  if (value.is<SymbolicSize>() && !parameter.dtypes.has(DType::i64))
    return parameter.name + " cannot be a size";
  if (const auto* text = value.as<std::string>()) return why_unsuited(*text, parameter);
  return std::nullopt;
}

}  // namespace kernary
