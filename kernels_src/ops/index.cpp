#include "indexing.h"

// clang-format off
#pragma kernary general index(T[*A, *N@indices, *B] self, Tensor<i32|i64>[*S]?[] indices) \
    -> T[*A, *S, *B] broadcast(indices) check(indices > 0, "indices has no tensor") \
    check(N > 0 || S == 0, "an index is out of range, because that dimension of self is empty") \
    body(index(out, self, indices, N_sizes, a, s, b, status)) over(a < A, s < S, b < B) \
        detail::copies fails("an index is out of range")
// clang-format on
void index(auto out, auto self, auto indices, IntList sizes, i64 a, i64 s, auto b, Status& status) {
  out.at(a, s, b) = self.at(a, place_named(indices, sizes, s, status), b);
}
