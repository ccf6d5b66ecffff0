#include "compiler/triton/arguments.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "compiler/frontend/shapes.h"

namespace kernary {
namespace {

using Json = nlohmann::json;
using Source = Recipe::Operand::Source;

class ArgumentReader {
 public:
  ArgumentReader(const Declaration& declaration, const Step& step, const TritonKernel& kernel,
                 ShapedCall& call)
      : declaration_(declaration), step_(step), kernel_(kernel), call_(call), in_(step.call) {}

  std::map<std::string, TritonArgument> read() && {
    in_.skip(step_.call.find('(') + 1);
    std::map<std::string, TritonArgument> arguments;
    in_.items_until(")", [&] {
      const std::string name = read_name(arguments.size());
      const auto [added, is_new] = arguments.emplace(name, read_value());
      if (!is_new) in_.error(name + " is given twice");
      if (const auto* size = std::get_if<Expr>(&added->second))
        call_.numbers.try_emplace(name, *size);
    });
    if (!in_.at_end()) in_.expected("the end of the call");
    for (const auto& [tensor, axes] : passed_) check_layout(*tensor, axes);
    return arguments;
  }

 private:
  /// The parameter that the next argument is for.
  std::string read_name(std::size_t position) {
    if (Scanner ahead = in_; is_word_start(ahead.peek())) {
      std::string keyword(ahead.word("a name"));
      if (!ahead.accept("==") && ahead.accept("=")) {
        in_ = ahead;
        has_keywords_ = true;
        return keyword;
      }
    }
    if (has_keywords_) in_.error("an argument with no name follows one with a name");
    if (position >= kernel_.parameters.size())
      in_.error(fmt::format("{} has only {} parameters", step_.function(), position));
    return kernel_.parameters[position].name;
  }

  TritonArgument read_value() {
    if (in_.peek() == '"' || in_.peek() == '\'') return Json(in_.quoted());
    const std::string_view rest = in_.rest();
    const std::string_view text = rest.substr(0, rest.find_first_of(",)"));
    if (const auto alone = value_of(std::string(trim(text)))) {
      in_.skip(text.size());
      return *alone;
    }
    if (Scanner ahead = in_; is_word_start(ahead.peek())) {
      const ShapedCall::Argument* tensor = tensor_named(ahead.word("a name"));
      if (tensor != nullptr && ahead.accept(".")) {
        in_ = ahead;
        return read_stride(*tensor);
      }
    }
    Names names;
    for (const auto& [name, value] : call_.numbers) names.push_back(name);
    return call_.evaluate(read_size(in_, names));
  }

  /// Nothing if it is, or is only the start of, an integer expression.
  std::optional<TritonArgument> value_of(const std::string& text) {
    if (const ShapedCall::Argument* tensor = tensor_named(text)) return address_of(*tensor);
    if (const auto other = call_.others.find(text); other != call_.others.end())
      return value_of(*declaration_.parameter(text), other->second);
    if (const auto type = call_.types.find(text); type != call_.types.end())
      return Json{{"dtype", triton_type(type->second)}};
    if (text == "True" || text == "true" || text == "False" || text == "false")
      return Json(text.size() == 4);
    if (text == "None" || text == "none") return Json();
    double real = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real);
    if (error == std::errc() && *end == '\0' && text.find_first_of(".e") != std::string::npos)
      return Json(real);
    const bool is_name =
        !text.empty() && is_word_start(text.front()) &&
        std::ranges::all_of(text, [](char c) { return is_word_part(c) || c == '.'; });
    if (is_name && !call_.numbers.contains(text)) return Json{{"name", text}};
    return std::nullopt;
  }

  static std::optional<TritonArgument> value_of(const Parameter& parameter, const Value& value) {
    if (value.is<None>()) return Json();
    if (const auto* text = value.as<std::string>()) return Json(*text);
    if (const auto* dtype = value.as<DType>()) return Json{{"dtype", triton_type(*dtype)}};
    if (parameter.type == ParameterType::boolean) return Json(value.as<Number>()->bits != 0);
    if (parameter.type == ParameterType::integer) return std::nullopt;
    if (parameter.type != ParameterType::scalar)
      fail("a Triton kernel cannot take {}", parameter.name);
    const Number& number = *value.as<Number>();
    // A `float` is real even if an integer is given for it.
    const bool is_real = number.kind == Kind::floating || (parameter.dtypes.has(DType::f64) &&
                                                           !parameter.dtypes.has(DType::boolean));
    return TritonOperand{{is_real ? Source::real : Source::integer, parameter.name},
                         is_real ? DType::f32 : number.dtype(),
                         false};
  }

  [[nodiscard]] const ShapedCall::Argument* tensor_named(std::string_view name) const {
    const auto found = std::ranges::find(
        call_.tensors, name, [](const auto& each) { return std::string_view(each.shape->name); });
    return found != call_.tensors.end() ? &*found : nullptr;
  }

  [[nodiscard]] const ShapedCall::View& view_of(const ShapedCall::Argument& tensor) const {
    const Parameter* parameter = declaration_.parameter(tensor.shape->name);
    if (parameter != nullptr && parameter->type == ParameterType::tensor_list)
      fail("a Triton kernel cannot take the list {}", parameter->name);
    return tensor.views.front();
  }

  TritonArgument address_of(const ShapedCall::Argument& tensor) {
    const ShapedCall::View& view = view_of(tensor);
    if (view.is_absent) return Json();
    passed_.try_emplace(&tensor);
    Recipe::Operand source = view.tensor.source;
    source.offset = view.offset_bytes;
    return TritonOperand{std::move(source), view.tensor.stored, true};
  }

  Expr read_stride(const ShapedCall::Argument& tensor) {
    in_.expect("stride");
    in_.expect("(");
    const std::int64_t given = in_.integer();
    in_.expect(")");
    const ShapedCall::View& view = view_of(tensor);
    if (view.is_absent) return 0;
    const std::size_t axis = wrapped_dimension("the axis", given, tensor.shape->axes.size());
    if (axis >= view.axes.size()) in_.error(tensor.shape->name + " has no axes");
    passed_[&tensor].insert(axis);
    return Expr(stride_of(view, axis));
  }

  /// That of the axis's innermost dimension. With only sizes of 1, any would do.
  static Product stride_of(const ShapedCall::View& view, std::size_t axis) {
    for (const auto& [size, stride] : std::views::reverse(view.axes[axis])) {
      if (size != 1) return stride;
    }
    return view.axes[axis].empty() ? Product(1) : view.axes[axis].back().stride;
  }

  /// The kernel takes each axis whose stride it is not given to follow on from the next.
  void check_layout(const ShapedCall::Argument& tensor, const std::set<std::size_t>& given) const {
    const ShapedCall::View& view = view_of(tensor);
    const std::string& name = tensor.shape->name;
    if (view.tensor.negative || view.tensor.conjugate || view.tensor.device != call_.device)
      fail("{} must be on the call's device, and neither negated nor conjugated", name);
    Product expected = 1;
    for (std::size_t axis = view.axes.size(); axis-- > 0;) {
      if (given.contains(axis)) expected = stride_of(view, axis);
      for (const auto& [size, stride] : std::views::reverse(view.axes[axis])) {
        if (size == 0) return;
        if (size != 1 && stride != expected) {
          fail(
              "{} must be contiguous along axis {}, or the kernel must be given that axis's one "
              "stride",
              name, axis);
        }
        expected = expected * size;
      }
    }
  }

  const Declaration& declaration_;
  const Step& step_;
  const TritonKernel& kernel_;
  ShapedCall& call_;
  Scanner in_;
  bool has_keywords_ = false;
  /// The tensors that the kernel gets, each with the axes whose strides it gets.
  std::map<const ShapedCall::Argument*, std::set<std::size_t>> passed_;
};

}  // namespace

std::map<std::string, TritonArgument> read_triton_arguments(const Declaration& declaration,
                                                            const Step& step,
                                                            const TritonKernel& kernel,
                                                            ShapedCall& call) {
  return ArgumentReader(declaration, step, kernel, call).read();
}

std::string triton_type(DType dtype) {
  const std::string name(to_string(dtype));
  if (kind_of(dtype) == Kind::complex) fail("Triton has no {}", name);
  if (dtype == DType::boolean) return "u1";
  if (dtype == DType::f8e4m3 || dtype == DType::f8e5m2)
    return dtype == DType::f8e4m3 ? "fp8e4nv" : "fp8e5";
  return name.starts_with('f') ? "fp" + name.substr(1) : name;
}

}  // namespace kernary
