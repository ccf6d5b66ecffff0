// CUDA as people write it, with a declaration for each kernel.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <math_constants.h>
#include <mma.h>
#include <stdio.h>

#include <cub/cub.cuh>
#include <cuda/atomic>
#include <cuda/std/limits>

namespace cg = cooperative_groups;
using namespace nvcuda;

#pragma kernary general twice_plus(f16[N] x, f16[N] y) -> f16[N] pointers(x, y, out) \
    cuda(twice_plus(x, y, out, N / 2)) grid(ceil_div(N, 256)) block(128)
extern "C" __global__ void twice_plus(const __half* __restrict__ x, const half* y, half* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (n < 0) printf("n is %d\n", n);
  assert(blockDim.x == 128);
  if (i >= n) return;
  const half2 a = reinterpret_cast<const half2*>(x)[i];
  const half2 b = reinterpret_cast<const __half2*>(y)[i];
  reinterpret_cast<half2*>(out)[i] = __hfma2(a, __float2half2_rn(2), b);
}

#pragma kernary general floor_at(T<float>[N] x, float low) -> T[N] pointers(x, out) \
    cuda(floor_at<T>(x, low, out, N)) grid(1) block(256)
template <typename T>
__global__ void floor_at(const T* x, float low, T* out, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    out[i] = fminf(max(x[i], low), CUDART_INF_F) + 0.0f * x[i];
}

#pragma kernary general widen(f8e4m3[N] x) -> f32[N] pointers(x, out) \
    cuda(widen(x, out)) grid(N) block(1)
__global__ void widen(const __nv_fp8_e4m3* x, float* out) { out[blockIdx.x] = float(x[blockIdx.x]); }

#pragma kernary general row_sums(f32[M, N] x) -> f32[M] pointers(x, out) \
    cuda(row_sums<256>(x, out, N)) grid(M) block(256)
template <int THREADS>
__global__ void __launch_bounds__(THREADS, 3) row_sums(const float* x, float* out, int n) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  __shared__ typename Reduce::TempStorage storage;
  float own = 0;
  for (int i = threadIdx.x; i < n; i += THREADS) own += x[blockIdx.x * n + i];
  const float total = Reduce(storage).Sum(own);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

#pragma kernary general row_maxima(f32[M, N] x) -> f32[M] pointers(x, out) \
    cuda(row_maxima(x, out, N)) grid(M) block(32) shared(65536)
__global__ void row_maxima(const float* x, float* out, int n) {
  extern __shared__ float staged[];
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  float& own = staged[16000 + warp.thread_rank()];
  own = cuda::std::numeric_limits<float>::lowest();
  for (int i = warp.thread_rank(); i < n; i += 32) own = fmaxf(own, x[blockIdx.x * n + i]);
  const float most = cg::reduce(warp, own, cg::greater<float>());
  cuda::atomic_ref<float, cuda::thread_scope_device>(out[blockIdx.x]).store(most);
}

#pragma kernary general tile_product(f16[16, 16] a, f16[16, 16] b) -> f32[16, 16] \
    pointers(a, b, out) cuda(tile_product(a, b, out)) grid(1) block(32)
__global__ void tile_product(const half* a, const half* b, float* out) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 0.0f);
  wmma::load_matrix_sync(left, a, 16);
  wmma::load_matrix_sync(right, b, 16);
  wmma::mma_sync(sums, left, right, sums);
  wmma::store_matrix_sync(out, sums, 16, wmma::mem_row_major);
}
