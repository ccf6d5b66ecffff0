#pragma once

#include <kernary/kernary.h>

#include <complex>
#include <cstdint>
#include <vector>

// A plain model of tensors, which shares no code with the planner or the prelude.

namespace kernary::test {

/// The dtypes that the reference computes in.
inline constexpr std::array all_dtypes = {DType::boolean, DType::u8,  DType::i8,  DType::i16,
                                          DType::i32,     DType::i64, DType::f16, DType::bf16,
                                          DType::f32,     DType::f64, DType::c64, DType::c128};

/// Holds any element of any dtype exactly.
using Exact = std::complex<long double>;
using Index = std::vector<std::int64_t>;

bool is_float(DType dtype);
bool is_complex(DType dtype);
/// The gap between 1 and the next value. 0 for integers and bool.
long double epsilon_of(DType dtype);

/// The value after a cast: floats round to the nearest even, and integers wrap.
Exact cast_to(DType dtype, Exact value);

/// Every index of a tensor of these sizes, in row-major order.
std::vector<Index> all_indices(Ints sizes);

/// An index of higher rank, or beyond a size of 1, is broadcast. Lazy keys are honoured.
Exact element(const TensorView& tensor, const Index& index);
void set_element(const TensorView& tensor, const Index& index, Exact value);

/// The real parts in row-major order.
std::vector<double> values_of(const TensorView& tensor);

/// A tensor whose lowest byte is `misalignment` bytes into its memory, with every byte 0x55.
Tensor make_tensor(const TensorMeta& meta, std::size_t misalignment = 0);
Tensor make_tensor(DType dtype, const std::vector<double>& values, Device device = {});

}  // namespace kernary::test
