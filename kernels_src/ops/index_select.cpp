#include "indexing.h"

// clang-format off
#pragma kernary general index_select(T[] self, int dim, Tensor<i32|i64>[J] index) -> T[] \
    expand(index) check(dim == 0 || dim == -1, "dim is out of range: it must be 0 or -1") \
    check(J == 1, "index must have one element, because self is 0-dim") \
    body(select_only(out, self, index, status)) over() fails("an index is out of range")
// clang-format on
void select_only(auto out, auto self, auto index, Status& status) {
  checked(index(0), 1, status);
  out() = self.at();
}

// clang-format off
#pragma kernary general index_select(T[*A, N@dim, *B] self, int dim, Tensor<i32|i64>[J] index) \
    -> T[*A, J, *B] expand(index) \
    check(N > 0 || J == 0, "an index is out of range, because that dimension of self is empty") \
    body(index_select(out, self, index, a, j, b, status)) over(a < A, j < J, b < B) \
        detail::copies fails("an index is out of range")
// clang-format on
void index_select(auto out, auto self, auto index, i64 a, i64 j, auto b, Status& status) {
  out.at(a, j, b) = self.at(a, checked(index(j), self.size(1), status), b);
}
