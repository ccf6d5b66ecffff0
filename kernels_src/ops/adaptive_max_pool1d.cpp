#include "pooling.h"

// clang-format off
#pragma kernary general adaptive_max_pool1d(T<float>[*B, C, H=1, W] input, int[1] output_size, bool return_indices = false) \
    -> T[*B, C, H, OW := output_size[0]] \
    check(!return_indices, "return_indices is not supported") \
    check(H > 0 && W > 0, "the pooled dimensions of input must not be empty") epilogue \
    cpu(reduce_windows(out, input, adaptive_window(out, input), Maximum(), b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < 1) cost(min(C, 64) * W / 4) \
    cuda(reduce_window(out, input, adaptive_window(out, input), Maximum(), b, c, y, x)) \
        over(b < B, c < C, y < 1, x < OW)
// clang-format on
