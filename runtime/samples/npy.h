#pragma once

#include <kernary/tensor.h>

#include <filesystem>

#include "cache/base/files.h"
#include "cache/guard/guard.h"

namespace kernary {

/// Reads a .npy file of either memory order and either byte order.
Tensor read_npy(const std::filesystem::path& path);

/// Gives each tensor that names a file the dtype, sizes and strides of that file.
void fill_in_from_files(Guard& call);

/// The dtype itself if NumPy has it. Else f32, which holds each of its values.
DType npy_dtype(DType dtype);

/// The tensor must be in CPU memory. It is written as its `npy_dtype`.
void write_npy(Replacement& file, const TensorView& tensor);

}  // namespace kernary
