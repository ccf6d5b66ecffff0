#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "runtime/python/interop/framework.h"

namespace kernary::adapter {

std::optional<DType> find_dtype(c10::ScalarType type);

/// Whether a kernel can read the tensor, and PyTorch need add nothing to a result, such as names.
bool has_plain_keys(const at::TensorBase& tensor);

/// Throws if a kernel could not read the tensor. A written one stops sharing copy-on-write memory.
TensorView view_of(const at::TensorBase& tensor, bool is_written);

/// From PyTorch's allocator, and on a GPU for its current stream.
at::TensorBase allocate(const TensorMeta& meta);

/// Whether autograd would record an op on the tensor, in either direction.
bool is_tracked(const at::TensorBase& tensor);

}  // namespace kernary::adapter
