import triton
import triton.language as tl

#pragma kernary general scale(T<float>[N] x, float alpha) -> T[N] pointers(x, out) \
#     triton(scale(x, out, N, alpha, BLOCK=128)) grid(ceil_div(N, 128))
@triton.jit
def scale(x, out, n, alpha, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * alpha, mask=i < n)
