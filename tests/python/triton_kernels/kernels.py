"""Triton as people write it, with a declaration for each kernel."""

import triton
import triton.language as tl
from helpers import mean


# fmt: off
#pragma kernary general scale(T<float>[N] x, float alpha) -> T[N] pointers(x, out) \
#    triton(scale(x, out, N, alpha, BLOCK=1024)) grid(ceil_div(N, 1024))
@triton.jit
def scale(x, out, n, alpha, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * alpha, mask=i < n)


#pragma kernary general triton_softmax(T<float>[M, N] x) -> T[M, N] \
#    triton(softmax(out, x, x.stride(0), N, BLOCK=next_power_of_2(N), num_warps=8)) grid(M)
@triton.jit
def softmax(out, x, x_stride, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * x_stride + i, mask=i < n, other=-float("inf"))
    raised = tl.exp(values - tl.max(values, axis=0))
    tl.store(out + row * n + i, raised / tl.sum(raised, axis=0), mask=i < n)


#pragma kernary general triton_norm(T<float>[*M, N] x, T[N]? weight=none, float eps=1e-5) \
#    -> (T[*M, N] y, f32[*M] means) triton(norm(x, weight, y, means, N, eps)) grid(M)
@triton.jit
def norm(x, weight, y, means, n: tl.int64, eps, BLOCK: tl.constexpr = 128):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + i
    values = tl.load(x + at, mask=i < n, other=0.0).to(tl.float32)
    centre = mean(values, n)
    centred = tl.where(i < n, values - centre, 0.0)
    result = centred / tl.sqrt(mean(centred * centred, n) + eps)
    if weight is not None:
        result *= tl.load(weight + i, mask=i < n)
    tl.store(y + at, result, mask=i < n)
    tl.store(means + tl.program_id(0), centre)


#pragma kernary general triton_matmul(T<float>[M, K] a, T[K, N] b) -> f32[M, N] \
#    triton(matmul(a, b, out, M, N, K, b.stride(0), b.stride(1))) \
#    grid(ceil_div(M, BM), ceil_div(N, BN))
@triton.autotune(
    [triton.Config({"BM": side, "BN": 64}, num_warps=side // 16) for side in (64, 32)], key=["m"]
)
@triton.jit
def matmul(a, b, c, m, n, k, b_down, b_across, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    sums = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, 32):
        across, down = start + tl.arange(0, 32)[None, :], start + tl.arange(0, 32)[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        right = tl.load(b + down * b_down + columns * b_across, (down < k) & (columns < n), 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))
# fmt: on
