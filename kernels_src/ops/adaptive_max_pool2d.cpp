#include "pooling.h"

// clang-format off
#pragma kernary general adaptive_max_pool2d(T<float>[*B, C, H, W] input, int[2] output_size, bool return_indices = false) \
    -> T[*B, C, OH := output_size[0], OW := output_size[1]] \
    check(!return_indices, "return_indices is not supported") \
    check(H > 0 && W > 0, "the pooled dimensions of input must not be empty") epilogue \
    cpu(reduce_windows(out, input, adaptive_window(out, input), Maximum(), b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < ceil_div(OH, 8)) cost(min(C, 64) * max(H * W * 2 / max(OH, 8), 1)) \
    cuda(reduce_window(out, input, adaptive_window(out, input), Maximum(), b, c, y, x)) \
        over(b < B, c < C, y < OH, x < OW)
// clang-format on
