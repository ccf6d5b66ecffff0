#include "extremum.h"

// clang-format off
#pragma kernary reduction argmax(Tensor self, int? dim = none, bool keepdim = false) -> i64 \
    dtypes(int, float) indexed nonempty exact_out
// clang-format on
template <class T>
using argmax = Extremum<T, true>;
