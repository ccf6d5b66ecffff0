#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>

#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {

/// Stricter than `is_contiguous`, which ignores the stride of a dimension of size 1.
bool has_contiguous_strides(const at::TensorBase& tensor);

/// The strides that PyTorch would give the call's result, or its result number `item` if it returns
/// a list. Nothing if the kernel, which writes `planned`, would put an element anywhere else.
std::optional<c10::DimVector> pytorch_strides(const python::Route& route,
                                              c10::ArrayRef<c10::IValue> arguments,
                                              const TensorMeta& planned, std::size_t item);

}  // namespace kernary::adapter
