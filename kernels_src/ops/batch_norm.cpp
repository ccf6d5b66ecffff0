#include "channelwise.h"

void batch_norm(auto out, auto input, auto mean, auto variance, auto weight, auto bias, f64 eps,
                auto... at) {
  const auto of_channel = [&](i64, i64 c) {
    return normalisation<ValueOf<decltype(input)>>(mean(c), variance(c), eps, weight, bias, c);
  };
  normalise(out, input, of_channel, at...);
}

// momentum bears only on training.
// clang-format off
#pragma kernary general batch_norm(T<float>[B, C, *S] input, A<float>[C] running_mean, \
        A[C] running_var, A[C]? weight = none, A[C]? bias = none, bool training = false, \
        float momentum = 0.1, float eps = 1e-05) -> T[B, C, *S] in_place(input) epilogue \
    check(!training, "training must be false: only inference is supported") \
    cpu(batch_norm(out, input, running_mean, running_var, weight, bias, eps, b, c, s)) \
        over(b < B, c < ceil_div(C, 64), s < ceil_div(S, 1024)) cost(min(C, 64) * min(S, 1024)) \
    cuda(batch_norm(out, input, running_mean, running_var, weight, bias, eps, b, c, s)) \
        over(b < B, c < C, s < S)
// clang-format on
