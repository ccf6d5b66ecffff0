#pragma once

#include <kernary/tensor_meta.h>

#include <cstdint>
#include <string_view>

// The two searches are exact, but bounded. One that runs out of steps answers "overlaps".

namespace kernary {

/// Whether two of the tensor's elements have one address.
bool overlaps_itself(const TensorMeta& meta);

/// Throws if they do. `name` is that of the argument.
void refuse_self_overlap(const TensorMeta& meta, std::string_view name);

/// Whether any byte is in both, if `b` starts `distance` bytes after `a`.
bool overlap(const TensorMeta& a, const TensorMeta& b, std::int64_t distance);

/// Whether, from one address, each element of `a` is the element of `b` with the same index.
bool same_elements(const TensorMeta& a, const TensorMeta& b);

}  // namespace kernary
