#include "runtime/python/torch_adapter/boxed_call.h"

#include <c10/core/DefaultDtype.h>
#include <kernary/error.h>

#include "cache/base/interruption.h"
#include "runtime/python/torch_adapter/tensors.h"

namespace kernary::adapter {
namespace {

using Role = python::Route::Feed::Role;

bool is_written(const c10::Argument& parameter) {
  return parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
}

/// A dtype is an integer on the stack.
bool is_dtype(const c10::Argument& parameter) {
  const c10::Type* type = parameter.real_type().get();
  if (const auto* optional = type->castRaw<c10::OptionalType>()) {
    type = optional->getElementType().get();
  }
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

}  // namespace

BoxedCall::BoxedCall(const python::Route& route, const c10::FunctionSchema& schema,
                     torch::jit::Stack& stack)
    : route_(route),
      schema_(schema),
      stack_(stack),
      values_(torch::jit::last(stack, route.feeds.size())) {}

std::optional<Reason> BoxedCall::serve(const python::TorchFramework& torch, OnMiss on_miss,
                                       bool is_above_autograd) {
  refuses_tracked_ = is_above_autograd;
  try {
    convert_all();
    if (declined_) return declined_;
    python::Invocation call(route_.op, arguments_, arena_);
    if (!call.is_ready()) call.prepare(on_miss != OnMiss::background);
    if (!call.is_ready()) return Reason::building;
    run(call, torch);
    return std::nullopt;
  } catch (const MissError&) {
    throw;
  } catch (const Interrupted&) {
    throw;
  } catch (const CompileError& error) {
    TORCH_WARN_ONCE("kernary: PyTorch's kernel runs where none can be built: ", error.what());
    return Reason::compiler;
  } catch (const Error&) {
    if (has_written_) throw;
    // If the call is wrong for PyTorch too, its kernel raises the error that the program expects.
    return Reason::arguments;
  }
}

Argument BoxedCall::decline(Reason reason) {
  if (!declined_) declined_ = reason;
  return std::nullopt;
}

void BoxedCall::convert_all() {
  auto* first = arena_.room_for<Argument>(values_.size() + 1);
  Argument* next = first;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const auto& [role, name] = route_.feeds[i];
    const c10::IValue& value = values_[i];
    if (role == Role::positional || role == Role::named) {
      const Argument argument = convert(value, schema_.arguments()[i]);
      new (next++) Argument(role == Role::named ? arg(name, argument) : argument);
    } else if (role == Role::must_be_off) {
      const bool is_off = value.isNone() || (value.isBool() && !value.toBool());
      if (!is_off) decline(Reason::arguments);
    }
  }
  if (route_.self_is_out) new (next++) Argument(arg("out", *first));
  arguments_ = {first, next};
  // Kernary makes floats of integers as f32, whatever the default.
  if ((has_integers_ || !has_floats_) && c10::get_default_dtype_as_scalartype() != c10::kFloat) {
    decline(Reason::dtype);
  }
}

Argument BoxedCall::convert(const c10::IValue& value, const c10::Argument& parameter) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return std::nullopt;
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return convert_wrapped_number(tensor);
    const TensorView* view = convert_tensor(tensor, is_written(parameter));
    return view != nullptr ? Argument(*view) : std::nullopt;
  }
  if (value.isInt() && is_dtype(parameter)) {
    const std::optional<DType> dtype = find_dtype(value.toScalarType());
    return dtype ? *dtype : decline(Reason::dtype);
  }
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isBool()) return value.toBool();
  if (value.isNone()) return std::nullopt;
  if (value.isString()) return value.toStringView();
  if (value.isList()) return convert_list(value.toListRef(), is_written(parameter));
  return decline(Reason::dtype);  // A complex number, or an integer past 63 bits.
}

Argument BoxedCall::convert_list(c10::ArrayRef<c10::IValue> items, bool is_written) {
  if (items.empty() || items.front().isInt()) {
    auto* integers = arena_.room_for<std::int64_t>(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!items[i].isInt()) return decline(Reason::arguments);
      integers[i] = items[i].toInt();
    }
    return std::span<const std::int64_t>(integers, items.size());
  }
  auto* tensors = arena_.room_for<const TensorView*>(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (!items[i].isTensor() || !items[i].toTensor().defined()) return decline(Reason::arguments);
    tensors[i] = convert_tensor(items[i].toTensor(), is_written);
  }
  return std::span<const TensorView* const>(tensors, items.size());
}

Argument BoxedCall::convert_wrapped_number(const at::Tensor& tensor) {
  if (!has_plain_keys(tensor) || !tensor.is_cpu()) return decline(Reason::keys);
  const void* data = tensor.const_data_ptr();
  switch (tensor.scalar_type()) {
    case c10::kDouble:
      return *static_cast<const double*>(data);
    case c10::kLong:
      return *static_cast<const std::int64_t*>(data);
    case c10::kBool:
      return *static_cast<const bool*>(data);
    default:
      return decline(Reason::dtype);
  }
}

const TensorView* BoxedCall::convert_tensor(const at::Tensor& tensor, bool is_written) {
  if (!has_plain_keys(tensor)) decline(Reason::keys);
  if (!find_dtype(tensor.scalar_type())) decline(Reason::dtype);
  if (refuses_tracked_ && is_tracked(tensor)) decline(Reason::autograd);
  if (declined_) return nullptr;
  // Kernary would refuse this too, but a copy between devices is too common to cost an exception.
  if (is_written || tensor.dim() > 0 || !tensor.is_cpu()) {
    if (device_.value_or(tensor.device()) != tensor.device()) decline(Reason::arguments);
    device_ = tensor.device();
  }
  (c10::isIntegralType(tensor.scalar_type(), true) ? has_integers_ : has_floats_) = true;
  return new (arena_.room_for<TensorView>(1)) TensorView(view_of(tensor, is_written));
}

void BoxedCall::run(python::Invocation& call, const python::TorchFramework& torch) {
  c10::SmallVector<at::Tensor, 2> allocated;
  for (const auto& [meta, data] : call.needs()) {
    const at::TensorBase& fresh = allocated.emplace_back(allocate(meta));
    if (fresh.is_cpu()) torch.move_to_pool(&fresh);
    data = fresh.mutable_data_ptr();
  }
  has_written_ = call.output_count() == 0 && call.can_fail();
  call.run(torch);
  allocated.resize(call.output_count());

  if (schema_.returns().empty()) {
    bump_versions();
    return torch::jit::drop(stack_, values_.size());
  }
  c10::IValue result;
  if (allocated.empty()) {
    result = schema_.arguments().back().is_out() ? values_.back() : values_.front();
  } else if (schema_.returns().front().type()->kind() == c10::TypeKind::ListType) {
    result = c10::List<at::Tensor>(allocated);
  } else {
    result = std::move(allocated.front());
  }
  torch::jit::drop(stack_, values_.size());
  stack_.push_back(std::move(result));
}

/// The dispatcher does this above us, except for an op that returns nothing.
void BoxedCall::bump_versions() const {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (!is_written(schema_.arguments()[i]) || !values_[i].isList()) continue;
    for (const c10::IValue& item : values_[i].toListRef()) {
      item.toTensor().unsafeGetTensorImpl()->bump_version();
    }
  }
}

}  // namespace kernary::adapter
