#include "runtime/python/torch_adapter/boxed_call.h"

#include <ATen/record_function.h>
#include <kernary/error.h>

#include "runtime/python/torch_adapter/layout.h"
#include "runtime/python/torch_adapter/screening.h"
#include "runtime/python/torch_adapter/tensors.h"

namespace kernary::adapter {
namespace {

using python::Reason;

Argument wrapped_number(const at::Tensor& tensor) {
  const void* data = tensor.const_data_ptr();
  if (tensor.scalar_type() == c10::kDouble) return *static_cast<const double*>(data);
  if (tensor.scalar_type() == c10::kLong) return *static_cast<const std::int64_t*>(data);
  return *static_cast<const bool*>(data);
}

/// Nothing for an error that the program must see.
std::optional<Reason> fallback_for(const Error& error) {
  switch (error.code()) {
    // If the call is wrong for PyTorch too, its kernel raises the error that the program expects.
    case ErrorCode::invalid_argument:
    case ErrorCode::bad_data:
      return Reason::arguments;
    case ErrorCode::out_of_memory:
      return Reason::memory;
    case ErrorCode::compile:
      TORCH_WARN_ONCE("kernary: PyTorch's kernel runs where none can be built: ", error.what());
      return Reason::compiler;
    case ErrorCode::load:
    case ErrorCode::io:
    case ErrorCode::damaged:
    case ErrorCode::untrusted:
    case ErrorCode::device:
      TORCH_WARN_ONCE("kernary: PyTorch's kernel runs where none can be loaded: ", error.what());
      return Reason::load;
    case ErrorCode::miss:
    case ErrorCode::interrupted:
    case ErrorCode::internal:
      break;
  }
  return std::nullopt;
}

}  // namespace

BoxedCall::BoxedCall(const python::Route& route, const c10::FunctionSchema& schema,
                     torch::jit::Stack& stack)
    : route_(route),
      schema_(schema),
      stack_(stack),
      values_(torch::jit::last(stack, route.parameters.size())) {}

std::optional<Reason> BoxedCall::serve(const python::Takeover& takeover, bool is_composite) {
  if (const auto reason = screen(route_, schema_, values_, is_composite)) return reason;
  try {
    Invocation call(route_.op, convert_all());
    if (takeover.on_miss == OnMiss::compile || takeover.on_miss == OnMiss::error) {
      call.prepare();
    } else if (!call.try_prepare()) {
      return takeover.on_miss == OnMiss::background ? Reason::building : Reason::miss;
    }
    return run(call, takeover.executor);
  } catch (const Error& error) {
    // A refused call has written nothing, but any other may not be made a second time.
    if (may_have_written_ && error.code() != ErrorCode::invalid_argument) throw;
    // A GPU reports an earlier call's bad data, which PyTorch's kernel would not find again.
    if (is_on_gpu_ && error.code() == ErrorCode::bad_data) throw;
    if (const auto reason = fallback_for(error)) return reason;
    throw;
  }
}

std::span<const Argument> BoxedCall::convert_all() {
  using enum python::Route::Parameter::Passing;
  auto* first = arena_.room_for<Argument>(values_.size() + 1);
  Argument* next = first;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const python::Route::Parameter& parameter = route_.parameters[i];
    if (parameter.passing != positional && parameter.passing != named) continue;
    const Argument argument = convert(values_[i], schema_.arguments()[i]);
    new (next++) Argument(parameter.passing == named ? arg(parameter.name, argument) : argument);
  }
  if (route_.self_is_out) new (next++) Argument(arg("out", *first));
  return {first, next};
}

Argument BoxedCall::convert(const c10::IValue& value, const c10::Argument& parameter) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return std::nullopt;
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return wrapped_number(tensor);
    return *convert_tensor(tensor, is_written(parameter));
  }
  if (value.isInt() && is_dtype(parameter)) return find_dtype(value.toScalarType()).value();
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isBool()) return value.toBool();
  if (value.isString()) return value.toStringView();
  if (value.isList()) return convert_list(value.toListRef(), is_written(parameter));
  return std::nullopt;
}

Argument BoxedCall::convert_list(c10::ArrayRef<c10::IValue> items, bool is_changed) {
  if (items.empty() || items.front().isInt()) {
    auto* integers = arena_.room_for<std::int64_t>(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) integers[i] = items[i].toInt();
    return std::span<const std::int64_t>(integers, items.size());
  }
  auto* tensors = arena_.room_for<const TensorView*>(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    tensors[i] = convert_tensor(items[i].toTensor(), is_changed);
  }
  return std::span<const TensorView* const>(tensors, items.size());
}

const TensorView* BoxedCall::convert_tensor(const at::Tensor& tensor, bool is_changed) {
  is_on_gpu_ |= tensor.is_cuda();
  return new (arena_.room_for<TensorView>(1)) TensorView(view_of(tensor, is_changed));
}

std::optional<Reason> BoxedCall::run(const Invocation& call, const Executor* executor) {
  c10::SmallVector<at::Tensor, 2> allocated;
  c10::SmallVector<void*, 2> memory;
  for (const Invocation::Output& output : call.outputs()) {
    if (!output.is_new) continue;
    const auto strides = pytorch_strides(route_, values_, output.meta, allocated.size());
    if (!strides) return Reason::layout;
    memory.push_back(allocated.emplace_back(allocate(output.meta, *strides)).mutable_data_ptr());
  }
  std::optional<at::RecordFunction> event;
  if (auto observers = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION)) {
    const std::string name = python::event_name(route_.op.name());
    event.emplace(*std::move(observers)).before(std::string_view(name));
  }
  may_have_written_ = allocated.empty();
  call.run(memory, executor);
  return_results(allocated);
  return std::nullopt;
}

void BoxedCall::return_results(c10::ArrayRef<at::Tensor> allocated) {
  std::optional<c10::IValue> result;
  if (schema_.returns().empty()) {
    // PyTorch bumps versions above this level, except for an op that returns nothing.
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (!is_written(schema_.arguments()[i]) || !values_[i].isList()) continue;
      for (const c10::IValue& item : values_[i].toListRef()) {
        item.toTensor().unsafeGetTensorImpl()->bump_version();
      }
    }
  } else if (allocated.empty()) {
    result = schema_.arguments().back().is_out() ? values_.back() : values_.front();
  } else if (schema_.returns().front().type()->kind() == c10::TypeKind::ListType) {
    result = c10::List<at::Tensor>(allocated);
  } else {
    result = allocated.front();
  }
  torch::jit::drop(stack_, values_.size());
  if (result) stack_.push_back(*std::move(result));
}

}  // namespace kernary::adapter
