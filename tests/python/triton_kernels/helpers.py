import triton
import triton.language as tl


@triton.jit
def mean(values, count):
    return tl.sum(values, axis=0) / count
