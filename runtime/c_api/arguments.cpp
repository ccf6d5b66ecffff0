#include "runtime/c_api/arguments.h"

#include <kernary/dlpack.h>

#include "cache/base/text.h"

namespace kernary::c_api {

void ConvertedArguments::validate() const {
  for (std::size_t i = 0; const kernary_argument& given : given_) {
    ++i;
    if (given.type != KERNARY_ARGUMENT_TENSOR || given.value.tensor == nullptr) continue;
    try {
      from_dlpack(*given.value.tensor);
    } catch (const Error& error) {
      fail_within(given.name != nullptr ? given.name : fmt::format("argument {}", i), error);
    }
  }
}

Argument ConvertedArguments::convert(const kernary_argument& given) {
  const bool is_named = given.name != nullptr && given.type != KERNARY_ARGUMENT_STREAM;
  return is_named ? arg(given.name, value_of(given)) : value_of(given);
}

Argument ConvertedArguments::value_of(const kernary_argument& given) {
  const auto& value = given.value;
  switch (given.type) {
    case KERNARY_ARGUMENT_TENSOR:
      if (value.tensor != nullptr) return keep({&value.tensor, 1}, given.read_only).views.front();
      [[fallthrough]];
    case KERNARY_ARGUMENT_NONE:
      return std::nullopt;
    case KERNARY_ARGUMENT_TENSORS:
      limits::list_items.check(value.tensors.count);
      return keep(array_of(value.tensors.items, value.tensors.count, "a list of tensors"),
                  given.read_only)
          .items;
    case KERNARY_ARGUMENT_BOOL:
      return value.boolean;
    case KERNARY_ARGUMENT_INT:
      return value.integer;
    case KERNARY_ARGUMENT_INTS:
      limits::list_items.check(value.integers.count);
      return array_of(value.integers.items, value.integers.count, "a list of integers");
    case KERNARY_ARGUMENT_FLOAT:
      return value.real;
    case KERNARY_ARGUMENT_STRING:
      return required(value.string, "a string argument");
    case KERNARY_ARGUMENT_DTYPE:
      return dtype_from(value.dtype);
    case KERNARY_ARGUMENT_DEVICE:
      return device_from(value.device);
    case KERNARY_ARGUMENT_STREAM:
      return Stream(device_from(value.stream.device),
                    std::bit_cast<std::int64_t>(value.stream.handle));
    default:
      fail("an argument's type is {}, which is not a kernary_argument_type", given.type);
  }
}

const ConvertedArguments::TensorList& ConvertedArguments::keep(
    std::span<const DLTensor* const> tensors, bool is_read_only) {
  if (!lists_) lists_ = std::make_unique<std::forward_list<TensorList>>();
  TensorList& list = lists_->emplace_front();
  list.views.reserve(tensors.size());
  list.items.reserve(tensors.size());
  for (const DLTensor* item : tensors) {
    TensorView* view = item != nullptr ? &list.views.emplace_back(from_dlpack(*item)) : nullptr;
    if (view != nullptr) view->read_only_ = is_read_only;
    list.items.push_back(view);
  }
  return list;
}

extern "C" {

KERNARY_API kernary_argument kernary_arg_none(const char* name) {
  return {name, KERNARY_ARGUMENT_NONE, false, {}};
}

KERNARY_API kernary_argument kernary_arg_tensor(const char* name, const DLTensor* tensor) {
  return {name, KERNARY_ARGUMENT_TENSOR, false, {.tensor = tensor}};
}

KERNARY_API kernary_argument kernary_arg_tensors(const char* name, const DLTensor* const* items,
                                                 size_t count) {
  return {name, KERNARY_ARGUMENT_TENSORS, false, {.tensors = {items, count}}};
}

KERNARY_API kernary_argument kernary_arg_bool(const char* name, bool value) {
  return {name, KERNARY_ARGUMENT_BOOL, false, {.boolean = value}};
}

KERNARY_API kernary_argument kernary_arg_int(const char* name, int64_t value) {
  return {name, KERNARY_ARGUMENT_INT, false, {.integer = value}};
}

KERNARY_API kernary_argument kernary_arg_ints(const char* name, const int64_t* items,
                                              size_t count) {
  return {name, KERNARY_ARGUMENT_INTS, false, {.integers = {items, count}}};
}

KERNARY_API kernary_argument kernary_arg_float(const char* name, double value) {
  return {name, KERNARY_ARGUMENT_FLOAT, false, {.real = value}};
}

KERNARY_API kernary_argument kernary_arg_string(const char* name, const char* value) {
  return {name, KERNARY_ARGUMENT_STRING, false, {.string = value}};
}

KERNARY_API kernary_argument kernary_arg_dtype(const char* name, DLDataType dtype) {
  return {name, KERNARY_ARGUMENT_DTYPE, false, {.dtype = dtype}};
}

KERNARY_API kernary_argument kernary_arg_device(const char* name, DLDevice device) {
  return {name, KERNARY_ARGUMENT_DEVICE, false, {.device = device}};
}

KERNARY_API kernary_argument kernary_arg_stream(DLDevice device, void* handle) {
  return {nullptr, KERNARY_ARGUMENT_STREAM, false, {.stream = {device, handle}}};
}

}  // extern "C"
}  // namespace kernary::c_api
