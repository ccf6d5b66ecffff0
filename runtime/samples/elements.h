#pragma once

#include <kernary/tensor.h>

#include <cstdint>
#include <functional>
#include <string>

// Element-by-element work on CPU tensors, for the samples that the command and `tune` run on.

namespace kernary {

/// Visits the address of each element in row-major order, up to `limit` of them.
void for_each_element(const TensorView& tensor, const std::function<void(char*)>& visit,
                      std::int64_t limit = INT64_MAX);

/// The value of an element of any floating dtype.
double load_float(const char* address, DType dtype);

/// Uninitialised CPU memory for a tensor of any strides and device. Null on the meta device.
Tensor allocate_on_host(const TensorMeta& meta);

/// Floats from -2 to 2, integers from 1 to 100, or bools. The same on every machine.
void fill_with_seeded_values(const TensorView& tensor, std::uint64_t seed);

/// "[1, 2.5, ...]".
std::string first_values(const TensorView& tensor, std::int64_t count);

}  // namespace kernary
