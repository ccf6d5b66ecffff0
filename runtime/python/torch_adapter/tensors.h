#pragma once

#include <ATen/core/Tensor.h>
#include <kernary/tensor.h>

#include <optional>

namespace kernary::adapter {

/// Only the dtypes that `accelerate` serves. With the others, PyTorch refuses most ops (the wide
/// unsigned integers and the 8-bit floats) or has its own edge cases (complex numbers).
std::optional<DType> find_dtype(c10::ScalarType type);

/// Whether a kernel can read the tensor, and PyTorch need add nothing to a result, such as names.
bool has_plain_keys(const at::TensorBase& tensor);

/// The tensor must have plain keys and a served dtype. If it is written, it stops sharing
/// copy-on-write memory.
TensorView view_of(const at::TensorBase& tensor, bool is_written);

/// On a GPU, the memory is for PyTorch's current stream.
at::TensorBase allocate(const TensorMeta& meta, c10::IntArrayRef strides);

/// Swaps a new CPU tensor's memory for a block of the pool, unless it is small or the program has
/// its own allocator. The storage keeps PyTorch's allocator, so it can still be resized.
void move_to_pool(const at::TensorBase& tensor);

/// Whether autograd would record an op on the tensor, in either direction.
bool is_tracked(const at::TensorBase& tensor);

}  // namespace kernary::adapter
