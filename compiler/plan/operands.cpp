#include "compiler/plan/operands.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/forms.h"
#include "compiler/plan/number_range.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;
using Form = Declaration::Form;

bool listed(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) != 0;
}

bool works_on_rows(const Declaration& declaration) {
  return declaration.form == Form::reduction || declaration.form == Form::row;
}

}  // namespace

Value as_promoted(const Declaration& declaration, Value argument) {
  auto* tensor = argument.as<TensorPattern>();
  if (tensor != nullptr && !info(tensor->dtype).has_arithmetic && !declaration.verbatim) {
    tensor->dtype = widened(tensor->dtype);
  }
  return argument;
}

LoopNest::Tensor tensor_operand(Recipe::Operand source, const TensorPattern& tensor, DType used,
                                std::span<const Product> sizes) {
  return {.source = std::move(source),
          .stored = tensor.dtype,
          .used = used,
          .negative = tensor.keys && tensor.keys->has("Negative"),
          .conjugate = kind_of(tensor.dtype) == Kind::complex && tensor.keys &&
                       tensor.keys->has("Conjugate"),
          .device = tensor.device_type,
          .strides = broadcast_strides({tensor.sizes, tensor.strides}, sizes)};
}

Operands::Operands(const Declaration& declaration, const Guard& guard,
                   std::optional<DType> computed)
    : declaration_(declaration), guard_(guard) {
  nest.device = checked_device(declaration, guard);
  nest.computed = computed ? *computed : computed_dtype();
  if (!declaration.dtypes.has(nest.computed)) {
    const auto first = std::ranges::find_if(declaration.schema, &Parameter::takes_tensors);
    fail("{}: the dtype {} is not supported; it takes {}",
         works_on_rows(declaration) && named_dtype() ? "dtype" : first->name,
         to_string(nest.computed), to_string(declaration.dtypes));
  }
  broadcast();
  for (const Parameter& parameter : declaration.parameters()) add_input(parameter);
}

std::optional<DType> Operands::named_dtype(std::size_t index) const {
  const auto* parameter =
      std::get_if<Declaration::FromParameter>(&declaration_.result_types.at(index));
  const DType* named = parameter != nullptr ? guard_[parameter->name].as<DType>() : nullptr;
  return named != nullptr ? std::optional(*named) : std::nullopt;
}

DType Operands::computed_dtype() const {
  if (declaration_.computed) return *declaration_.computed;
  // As in torch.sum and torch.softmax, the input is cast first.
  if (const auto named = named_dtype(); named && works_on_rows(declaration_)) {
    if (info(*named).has_arithmetic) return *named;
    fail("dtype: {} is only for storage, so nothing can be computed in it", to_string(*named));
  }
  Promotion promotion;
  for (const Parameter& parameter : declaration_.parameters()) {
    if (parameter.takes_tensors() && !listed(declaration_.unpromoted, parameter.name)) {
      promotion.add(as_promoted(declaration_, guard_[parameter.name]));
    }
  }
  const DType dtype = promotion.result().value_or(DType::f32);
  const bool is_float = kind_of(dtype) >= Kind::floating;
  const DType own = is_float                ? dtype
                    : declaration_.to_float ? DType::f32
                    : declaration_.to_long  ? DType::i64
                                            : dtype;
  // There, too, the dtype of out stands in for one that is not given.
  const auto* parameter =
      std::get_if<Declaration::FromParameter>(&declaration_.result_types.front());
  const TensorPattern* out = given_out(0);
  const bool follows_out = works_on_rows(declaration_) && out != nullptr && parameter != nullptr &&
                           guard_[parameter->name].is<None>() && declaration_.dtypes.has(own) &&
                           kind_of(out->dtype) >= kind_of(own) && info(out->dtype).has_arithmetic;
  return follows_out ? out->dtype : own;
}

DType Operands::result_dtype(std::size_t index) const {
  const auto& result = declaration_.result_types.at(index);
  if (const auto* fixed = std::get_if<DType>(&result)) return *fixed;
  if (const auto* parameter = std::get_if<Declaration::FromParameter>(&result)) {
    const auto* model = guard_[parameter->name].as<TensorPattern>();
    return model != nullptr ? model->dtype : named_dtype(index).value_or(nest.computed);
  }
  return std::holds_alternative<Declaration::RealPart>(result) ? real_part(nest.computed)
                                                               : nest.computed;
}

void Operands::broadcast() {
  std::vector<Product>& sizes = nest.sizes;
  for (const Parameter& parameter : declaration_.parameters()) {
    const auto* tensor = guard_[parameter.name].as<TensorPattern>();
    if (tensor == nullptr) continue;
    const std::vector<Product> before = sizes;
    const std::size_t rank = tensor->sizes.size();
    if (rank > sizes.size()) sizes.insert(sizes.begin(), rank - sizes.size(), 1);
    for (std::size_t dim = 0; dim < rank; ++dim) {
      const Product& own = tensor->sizes[dim];
      Product& shared = sizes[sizes.size() - rank + dim];
      if (shared == 1) shared = own;
      if (own == 1 || own == shared) continue;
      fail(
          "{} has the sizes {}, which do not broadcast with {}: its sizes[{}] is {}, not {} or "
          "1{}",
          parameter.name, to_string(tensor->sizes), to_string(before), dim, to_string(own),
          to_string(shared),
          own.is_number() && shared.is_number() ? "" : "; give equal sizes one named symbol");
    }
  }
  const auto* model = guard_[declaration_.sized_as].as<TensorPattern>();
  if (model != nullptr && model->sizes != sizes) {
    fail("{} has the sizes {}, but the arguments broadcast to {}", declaration_.sized_as,
         to_string(model->sizes), to_string(sizes));
  }
}

void Operands::add_input(const Parameter& parameter) {
  using enum ParameterType;
  if (parameter.type == none || parameter.type == dtype || parameter.type == device) return;
  // The planner is the one that uses these.
  const bool says_where =
      works_on_rows(declaration_) && (parameter.name == "dim" || parameter.name == "keepdim");
  if (says_where || parameter.name == declaration_.joined ||
      (parameter.type == integer_list && listed(declaration_.trailing, parameter.name))) {
    return;
  }
  const Value& value = guard_[parameter.name];
  LoopNest::Input input{LoopNest::Constant{parameter.type, value}, &parameter};
  if (const auto* pattern = value.as<TensorPattern>()) {
    const DType used = used_dtype(parameter, pattern->dtype, pattern->sizes.empty());
    input.value = tensor_operand({Source::tensor, parameter.name}, *pattern, used, nest.sizes);
    const Layout layout{pattern->sizes, pattern->strides};
    const bool is_copied = used != pattern->dtype && nest.device == DeviceType::cpu;
    layouts_.push_back(is_copied ? converted(layout) : layout);
  } else if (parameter.takes_run_time_number() || parameter.takes_tensors()) {
    if (const auto* number = value.as<Number>()) {
      input.value = number_operand(parameter, *number);
      if (parameter.type == tensor) layouts_.emplace_back();
    } else {
      input.value = LoopNest::Absent{nest.computed};
    }
  }
  nest.inputs.push_back(std::move(input));
}

DType Operands::used_dtype(const Parameter& parameter, DType own, bool single) const {
  if (listed(declaration_.unpromoted, parameter.name)) return own;
  const bool precise = parameter.type == ParameterType::scalar ||
                       (single && listed(declaration_.precise, parameter.name));
  return precise ? widened(nest.computed) : nest.computed;
}

LoopNest::RunTimeNumber Operands::number_operand(const Parameter& parameter,
                                                 const Number& number) const {
  const DType used = used_dtype(parameter, number.dtype(), true);
  const bool is_real = kind_of(used) >= Kind::floating;
  if (number.kind == Kind::floating && !is_real) {
    fail("{} is a float ({}), but the call computes in {}", parameter.name,
         to_string(Value(number)), to_string(used));
  }
  LoopNest::RunTimeNumber operand{{is_real ? Source::real : Source::integer, parameter.name}, used};
  if (listed(declaration_.checked, parameter.name)) {
    const bool is_precise = listed(declaration_.precise, parameter.name);
    limit_to(operand.source, is_precise ? widened(nest.computed) : nest.computed);
  } else if (kind_of(used) == Kind::integer && !listed(declaration_.wrap, parameter.name)) {
    limit_to(operand.source, used);
  }
  if (number.bits) check_range(operand.source, number);
  if (parameter.type == ParameterType::scalar && !parameter.optional &&
      !listed(declaration_.unpromoted, parameter.name)) {
    // Either kind of number gets the same operands, so that they share a kernel.
    operand.exact = number.kind == Kind::floating
                        ? Recipe::Operand{Source::constant}
                        : Recipe::Operand{Source::integer, parameter.name};
  }
  return operand;
}

Order Operands::order_like_inputs() const {
  const Layout no_operand;
  return result_order(layouts_.empty() ? std::span(&no_operand, 1) : layouts_, nest.sizes);
}

const TensorPattern* Operands::given_out(std::size_t index) const {
  const Value& out = guard_[out_name];
  const auto* list = out.as<List>();
  if (list == nullptr) return out.as<TensorPattern>();
  // A foreach op is planned one item at a time, so this is an op with several results.
  return index < list->size() ? (*list)[index].as<TensorPattern>() : nullptr;
}

void Operands::check_out(std::size_t index, std::span<const Product> sizes) const {
  const TensorPattern& out = *given_out(index);
  const std::string name =
      guard_[out_name].is<List>() ? item_name(out_name, index) : std::string(out_name);
  const DType result = result_dtype(index);
  if (!std::ranges::equal(out.sizes, sizes))
    fail("{}", wrong_sizes(name, out.sizes, to_string(sizes)));
  if (declaration_.exact_out && out.dtype != result) {
    fail("{} is {}, and for this op it must be exactly {}", name, to_string(out.dtype),
         to_string(result));
  }
  if (kind_of(out.dtype) < kind_of(result) && !declaration_.any_out) {
    fail("the result is {}, which cannot be cast to the {} of {}", to_string(result),
         to_string(out.dtype), name);
  }
}

std::vector<Recipe::Output> Operands::write_results(std::span<const Product> sizes,
                                                    const Order& order) {
  const std::size_t count = declaration_.result_types.size();
  const auto* outs = guard_[out_name].as<List>();
  if (outs != nullptr && outs->size() != count) {
    fail("out has {} tensors, but the op has {} results", outs->size(), count);
  }
  std::vector<Recipe::Output> outputs;
  for (std::size_t i = 0; i < count; ++i) {
    const DType result = result_dtype(i);
    const TensorPattern* out = given_out(i);
    if (out != nullptr) check_out(i, sizes);
    const auto item = outs != nullptr ? std::optional(i) : std::nullopt;
    outputs.push_back(out != nullptr ? given_output(*out, out_name, item)
                                     : new_output(result, sizes, order));
    const TensorPattern fresh{.dtype = result,
                              .device_type = nest.device,
                              .sizes = {sizes.begin(), sizes.end()},
                              .strides = dense_strides(sizes, order)};
    nest.outputs.push_back(tensor_operand({Source::output, "", static_cast<std::int64_t>(i)},
                                          out != nullptr ? *out : fresh, result, sizes));
  }
  pass_bits_if_verbatim();
  return outputs;
}

void Operands::pass_bits_if_verbatim() {
  const DType dtype = nest.outputs.front().stored;
  const std::vector<LoopNest::Tensor*> tensors = nest.tensors();
  const auto is_plain = [&](const LoopNest::Tensor* tensor) {
    return tensor->stored == dtype && tensor->used == dtype && !tensor->negative;
  };
  if (!declaration_.verbatim || widened(dtype) == dtype ||
      tensors.size() != nest.inputs.size() + 1 || !std::ranges::all_of(tensors, is_plain)) {
    return;
  }
  nest.computed = size_of(dtype) == 1 ? DType::i8 : DType::i16;
  for (LoopNest::Tensor* tensor : tensors) tensor->stored = tensor->used = nest.computed;
}

}  // namespace kernary
