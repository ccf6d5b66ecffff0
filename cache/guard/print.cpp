#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary {
namespace {

std::string print(None /*none*/) { return "none"; }
std::string print(DType dtype) { return std::string(to_string(dtype)); }
std::string print(Device device) { return to_string(device); }
std::string print(const SymbolicSize& integer) { return to_string(integer.size); }
std::string print(const Word& word) { return word.text; }

std::string print(const Number& number) {
  if (!number.bits) return std::string(to_string(number.kind));
  if (number.kind == Kind::boolean) return *number.bits != 0 ? "true" : "false";
  if (number.kind == Kind::integer) return std::to_string(*number.bits);
  const std::string shortest = fmt::format("{}", std::bit_cast<double>(*number.bits));
  const bool looks_whole = shortest.find_first_of(".en") == std::string::npos;
  return looks_whole ? shortest + ".0" : shortest;
}

std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return '"' + printable(escaped) + '"';
}

std::string print(const std::string& text) {
  std::string quoted = in_quotes(text);
  // With a plain dot, it would be read back as a tensor's file.
  if (text.ends_with(file_suffix)) quoted.replace(quoted.rfind('.'), 1, "\\x2e");
  return quoted;
}

std::string print(const TensorPattern& tensor) {
  std::string text =
      tensor.file.empty() ? print(tensor.dtype) + to_string(tensor.sizes) : in_quotes(tensor.file);
  if (tensor.device_type != DeviceType::cpu) text += "@" + device_text(tensor);
  std::vector<std::string> attributes;
  if (tensor.strides != contiguous_strides(tensor.sizes)) {
    attributes.push_back("strides=" + to_string(tensor.strides));
  }
  if (tensor.requires_grad != false) {
    attributes.emplace_back(tensor.requires_grad ? "requires_grad" : "requires_grad=*");
  }
  if (tensor.keys != DispatchKeySet::default_for(tensor.device_type)) {
    attributes.push_back("keys=" + (tensor.keys ? to_string(*tensor.keys) : "*"));
  }
  return attributes.empty() ? text : fmt::format("{}{{{}}}", text, fmt::join(attributes, ","));
}

std::string print(const List& list) {
  const bool of_tensors = !list.empty() && !list.front().is<Number>();
  const auto item = [](const Value& value) { return to_string(value); };
  return "[" + join(list, of_tensors ? ", " : ",", item) + "]";
}

}  // namespace

std::string device_text(const TensorPattern& tensor) {
  return tensor.device_index ? print(Device{tensor.device_type, *tensor.device_index}) : "cuda";
}

std::string to_string(const Value& value) {
  return std::visit([](const auto& held) { return print(held); },
                    static_cast<const Value::variant&>(value));
}

std::string to_string(const Guard& guard) {
  const auto argument = [](const NamedValue& named) {
    return (named.positional ? "" : named.name + "=") + to_string(named.value);
  };
  const auto constraint = [](const Constraint& each) { return to_string(each); };
  const std::string call = guard.op + "(" + join(guard.arguments, ", ", argument) + ")";
  return guard.constraints.empty() ? call
                                   : call + " where " + join(guard.constraints, ", ", constraint);
}

}  // namespace kernary
