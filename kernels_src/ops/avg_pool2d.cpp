#include "pooling.h"

// clang-format off
#pragma kernary general avg_pool2d(T<float>[*B, C, H, W] input, int[2] kernel_size, \
        int[2]? stride = none, int[2] padding = 0, \
        bool ceil_mode = false, bool count_include_pad = true, int? divisor_override = none) \
    -> T[*B, C, \
         OH := max(0, min(ceil_div(H + padding[0], (stride[0] + !stride * kernel_size[0])), \
             (H + 2 * padding[0] - kernel_size[0] - ceil_mode) \
                 / (stride[0] + !stride * kernel_size[0]) + 1 + ceil_mode)), \
         OW := max(0, min(ceil_div(W + padding[1], (stride[1] + !stride * kernel_size[1])), \
             (W + 2 * padding[1] - kernel_size[1] - ceil_mode) \
                 / (stride[1] + !stride * kernel_size[1]) + 1 + ceil_mode))] \
    check(kernel_size[0] > 0 && kernel_size[1] > 0, "kernel_size must be positive") \
    check(!stride || (stride[0] > 0 && stride[1] > 0), "stride must be positive") \
    check(padding[0] >= 0 && padding[1] >= 0, "padding must not be negative") \
    check(2 * padding[0] <= kernel_size[0] && 2 * padding[1] <= kernel_size[1], "padding must be at most half of kernel_size") \
    check(H > 0 && OH > 0 && W > 0 && OW > 0, "input is too small for the window") \
    epilogue \
    cpu(reduce_windows(out, input, pool_window(kernel_size, stride, padding), \
            Average{ceil_mode, count_include_pad, divisor_override}, b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < ceil_div(OH, 8)) cost(min(C, 64) * min(OH, 8) * OW * kernel_size[0] * kernel_size[1] / 4) \
    cuda(reduce_window(out, input, pool_window(kernel_size, stride, padding), \
            Average{ceil_mode, count_include_pad, divisor_override}, b, c, y, x)) \
        over(b < B, c < C, y < OH, x < OW)
// clang-format on
