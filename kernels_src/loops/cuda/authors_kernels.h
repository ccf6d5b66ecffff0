// The last text before a kernel file, which lets that be ordinary CUDA.
#pragma once

// An author's kernels become plain functions, which the generated ones call.
#undef __global__
#define __global__ inline
#undef __launch_bounds__
#define __launch_bounds__(...)

// A file that includes NVIDIA's 16-bit floats means those. Arithmetic that mixes one with another
// number would be ambiguous, and is done in f32.
#define KERNARY_MIXED_OPERATOR(Own, op)      \
  template <::kernary::detail::Arithmetic T> \
  auto operator op(Own a, T b) {             \
    return static_cast<float>(a) op b;       \
  }                                          \
  template <::kernary::detail::Arithmetic T> \
  auto operator op(T a, Own b) {             \
    return a op static_cast<float>(b);       \
  }
// clang-format off
#define KERNARY_USE_NVIDIAS(Own, Stored)                                                       \
  KERNARY_MIXED_OPERATOR(Own, +) KERNARY_MIXED_OPERATOR(Own, -) KERNARY_MIXED_OPERATOR(Own, *) \
  KERNARY_MIXED_OPERATOR(Own, /) KERNARY_MIXED_OPERATOR(Own, <) KERNARY_MIXED_OPERATOR(Own, >) \
  KERNARY_MIXED_OPERATOR(Own, <=) KERNARY_MIXED_OPERATOR(Own, >=)                              \
  KERNARY_MIXED_OPERATOR(Own, ==) KERNARY_MIXED_OPERATOR(Own, !=)                              \
  template <> struct kernary::detail::PlainOf<kernary::detail::Stored> { using Type = ::Own; };
// clang-format on

#ifdef __CUDA_FP16_TYPES_EXIST__
KERNARY_USE_NVIDIAS(__half, f16)
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
KERNARY_USE_NVIDIAS(__nv_bfloat16, bf16)
#endif
#ifdef __CUDA_FP8_TYPES_EXIST__
template <>
struct kernary::detail::PlainOf<kernary::detail::f8e4m3> {
  using Type = ::__nv_fp8_e4m3;
};
template <>
struct kernary::detail::PlainOf<kernary::detail::f8e5m2> {
  using Type = ::__nv_fp8_e5m2;
};
#endif

namespace kernary {

using half = detail::Plain<detail::f16>;
using bfloat16 = detail::Plain<detail::bf16>;

// Any other file has Kernary's own, by the same names.
#ifndef __CUDA_FP16_TYPES_EXIST__
using __half = half;
template <class = void>
f32 __half2float(half value) {
  return value;
}
template <class = void>
half __float2half(f32 value) {
  return value;
}
#endif
#ifndef __CUDA_BF16_TYPES_EXIST__
using __nv_bfloat16 = bfloat16;
template <class = void>
f32 __bfloat162float(bfloat16 value) {
  return value;
}
template <class = void>
bfloat16 __float2bfloat16(f32 value) {
  return value;
}
#endif

}  // namespace kernary
