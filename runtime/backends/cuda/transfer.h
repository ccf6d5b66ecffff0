#pragma once

#include <kernary/tensor.h>

// For the command and the tests, which describe a CUDA tensor while its bytes are on the host.
// Each copies all that lies between the first element and the last, on the current stream, and
// waits. Each returns a tensor of any other device as it is.

namespace kernary::cuda {

/// The copy is as far from a 256-byte boundary as the original.
Tensor upload(const Tensor& on_host);
Tensor download(const Tensor& on_device);

}  // namespace kernary::cuda
