#pragma once

#include <kernary/tensor_meta.h>

#include <cstdint>

// The two searches are exact, but bounded. One that runs out of steps answers "overlaps".

namespace kernary {

/// Whether two of the tensor's elements have one address.
bool overlaps_itself(const TensorMeta& meta);

/// Whether any byte is in both, if `b` starts `distance` bytes after `a`.
bool overlap(const TensorMeta& a, const TensorMeta& b, std::int64_t distance);

/// Whether, from one address, each element of `a` is the element of `b` with the same index.
bool same_elements(const TensorMeta& a, const TensorMeta& b);

}  // namespace kernary
