#include "pooling.h"

// clang-format off
#pragma kernary general avg_pool1d(T<float>[*B, C, H=1, W] input, int[1] kernel_size, \
        int[1]? stride = none, int[1] padding = 0, \
        bool ceil_mode = false, bool count_include_pad = true) \
    -> T[*B, C, H, \
         OW := max(0, min(ceil_div(W + padding[0], (stride[0] + !stride * kernel_size[0])), \
             (W + 2 * padding[0] - kernel_size[0] - ceil_mode) \
                 / (stride[0] + !stride * kernel_size[0]) + 1 + ceil_mode))] \
    check(kernel_size[0] > 0, "kernel_size must be positive") \
    check(!stride || (stride[0] > 0), "stride must be positive") \
    check(padding[0] >= 0, "padding must not be negative") \
    check(2 * padding[0] <= kernel_size[0], "padding must be at most half of kernel_size") \
    check(W > 0 && OW > 0, "input is too small for the window") \
    epilogue \
    cpu(reduce_windows(out, input, pool_window(kernel_size, stride, padding), \
            Average{ceil_mode, count_include_pad, {}}, b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < 1) cost(min(C, 64) * OW * kernel_size[0] / 4) \
    cuda(reduce_window(out, input, pool_window(kernel_size, stride, padding), \
            Average{ceil_mode, count_include_pad, {}}, b, c, y, x)) \
        over(b < B, c < C, y < 1, x < OW)
// clang-format on
