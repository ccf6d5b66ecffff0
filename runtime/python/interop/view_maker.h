#pragma once

#include <kernary/tensor.h>

namespace kernary {

/// Makes a view whose dtype is known only at run time, with no copy of its metadata.
struct ViewMaker {
  static TensorView make(const void* data, bool read_only, DType dtype, Ints sizes,
                         const TensorOptions& options) {
    return {data, read_only, dtype, sizes, options};
  }
};

}  // namespace kernary
