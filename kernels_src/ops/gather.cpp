#include "indexing.h"

// clang-format off
#pragma kernary general gather(T[*A, N@dim, *B] self, int dim, \
        Tensor<i32|i64>[*A, J@dim, *B] index, *, bool sparse_grad = false) -> T[*A, J, *B] \
    narrow(self) check(N > 0 || A * J * B == 0, \
        "an index is out of range, because that dimension of self is empty") \
    body(gather(out, self, index, a, j, b, status)) over(a < A, j < J, b < B) \
        fails("an index is out of range")
// clang-format on
void gather(auto out, auto self, auto index, i64 a, i64 j, i64 b, Status& status) {
  out(a, j, b) = self.at(a, checked(index(a, j, b), self.size(1), status), b);
}

// As in PyTorch, an empty index may have any dtype.
// clang-format off
#pragma kernary general gather(T[*A] self, int dim, Tensor[*S] index, *, bool sparse_grad = false) \
    -> T[*S] check(S == 0, "the dtype of index must be i32 or i64") \
    body(gather_nothing()) over() when(0)
// clang-format on
