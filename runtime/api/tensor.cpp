#include <kernary/tensor.h>

#include "cache/base/text.h"

namespace kernary {

void TensorView::require_dtype(DType wanted) const {
  if (dtype() != wanted) {
    fail("the tensor holds {}, not {}", to_string(dtype()), to_string(wanted));
  }
}

}  // namespace kernary
