#include "convolution.h"

// clang-format off
#pragma kernary general conv2d(T<float>[*B, C, H, W] input, T[F, D, KH, KW] weight, \
        T[F]? bias = none, int[2] stride = 1, str<"valid"> padding, int[2] dilation = 1, \
        int groups = 1) \
    -> T[*B, F, OH := max(0, (H - dilation[0] * (KH - 1) - 1) / stride[0] + 1), \
         OW := max(0, (W - dilation[1] * (KW - 1) - 1) / stride[1] + 1)] \
    check(stride[0] > 0 && stride[1] > 0, "stride must be positive") \
    check(dilation[0] > 0 && dilation[1] > 0, "dilation must be positive") \
    check(groups > 0, "groups must be positive") \
    check(C == D * groups, "the channels of input must be groups times sizes[1] of weight") \
    check(F % groups == 0, "sizes[0] of weight must be a multiple of groups") \
    check(KH * KW > 0, "the kernel must not be empty") \
    check((H > 0 && W > 0) || B * C == 0, "the images of input must not be empty") \
    check(OH > 0 && OW > 0, "the kernel is larger than the padded input") epilogue \
    cpu(convolve_depthwise(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < ceil_div(OH, 8)) when(D == 1 && F == groups && KH * KW <= 81) \
        cost(min(C, 64) * min(OH, 8) * OW * KH * KW / 4) \
    cpu(multiply_block(convolutions(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), \
            groups)(g), m, n)) \
        over(g < groups, m < ceil_div(F / groups, 192), \
             n < ceil_div(B * OH * OW, 128) * (1 + (B * OH * OW > 64))) \
        when(!(D == 1 && F == groups && KH * KW <= 81)) cost((min(F / groups, 192) + 16) * D * KH * KW * 4) \
    cuda(convolve_depthwise(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), b, c, y, x)) \
        over(b < B, c < C, y < OH, x < OW) when(D == 1 && F == groups) \
    cuda(multiply_block(convolutions(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), \
            groups))) \
        grid(groups * ceil_div(F / groups, 64) * ceil_div(B * OH * OW, 64)) block(16, 16) \
        when(!(D == 1 && F == groups))
#pragma kernary general conv2d(T<float>[*B, C, H, W] input, T[F, D, KH, KW] weight, \
        T[F]? bias = none, int[2] stride = 1, str<"same"> padding, int[2] dilation = 1, \
        int groups = 1) \
    -> T[*B, F, OH := H, OW := W] \
    check(stride[0] == 1 && stride[1] == 1, "the padding 'same' needs a stride of 1") ditto
#pragma kernary general conv2d(T<float>[*B, C, H, W] input, T[F, D, KH, KW] weight, \
        T[F]? bias = none, int[2] stride = 1, int[2] padding = 0, int[2] dilation = 1, \
        int groups = 1) \
    -> T[*B, F, OH := max(0, (H + 2 * padding[0] - dilation[0] * (KH - 1) - 1) / stride[0] + 1), \
         OW := max(0, (W + 2 * padding[1] - dilation[1] * (KW - 1) - 1) / stride[1] + 1)] \
    check(padding[0] >= 0 && padding[1] >= 0, "padding must not be negative") \
    check(stride[0] > 0 && stride[1] > 0, "stride must be positive") \
    check(dilation[0] > 0 && dilation[1] > 0, "dilation must be positive") \
    check(groups > 0, "groups must be positive") \
    check(C == D * groups, "the channels of input must be groups times sizes[1] of weight") \
    check(F % groups == 0, "sizes[0] of weight must be a multiple of groups") \
    check(KH * KW > 0, "the kernel must not be empty") \
    check((H > 0 && W > 0) || B * C == 0, "the images of input must not be empty") \
    check(OH > 0 && OW > 0, "the kernel is larger than the padded input") epilogue \
    cpu(convolve_depthwise(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), b, c, y)) \
        over(b < B, c < ceil_div(C, 64), y < ceil_div(OH, 8)) when(D == 1 && F == groups && KH * KW <= 81) \
        cost(min(C, 64) * min(OH, 8) * OW * KH * KW / 4) \
    cpu(multiply_block(convolutions(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), \
            groups)(g), m, n)) \
        over(g < groups, m < ceil_div(F / groups, 192), \
             n < ceil_div(B * OH * OW, 128) * (1 + (B * OH * OW > 64))) \
        when(!(D == 1 && F == groups && KH * KW <= 81)) cost((min(F / groups, 192) + 16) * D * KH * KW * 4) \
    cuda(convolve_depthwise(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), b, c, y, x)) \
        over(b < B, c < C, y < OH, x < OW) when(D == 1 && F == groups) \
    cuda(multiply_block(convolutions(out, input, weight, bias, window_of(KH, KW, stride, padding, dilation), \
            groups))) \
        grid(groups * ceil_div(F / groups, 64) * ceil_div(B * OH * OW, 64)) block(16, 16) \
        when(!(D == 1 && F == groups))
// clang-format on
