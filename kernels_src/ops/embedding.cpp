#include "indexing.h"

// padding_idx, scale_grad_by_freq and sparse bear only on gradients.
// clang-format off
#pragma kernary general embedding(Tensor<i32|i64>[*S] input, T[V, D] weight, \
        int? padding_idx = none, none max_norm = none, float norm_type = 2.0, \
        bool scale_grad_by_freq = false, bool sparse = false) -> T[*S, D] \
    check(V > 0 || S == 0, "an index is out of range, because weight has no rows") \
    body(embedding(out, input, weight, s, d, status)) over(s < S, d < D) detail::copies \
        fails("an index is out of range")
// clang-format on
void embedding(auto out, auto input, auto weight, i64 s, auto d, Status& status) {
  out.at(s, d) = weight.at(checked(input(s), weight.size(0), status), d);
}
