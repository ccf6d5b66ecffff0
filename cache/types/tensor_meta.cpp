#include <kernary/tensor_meta.h>

#include <algorithm>

#include "cache/base/checked.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/key_rules.h"
#include "cache/types/packed_meta.h"

namespace kernary {

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): words past the rank are never read.
TensorMeta::TensorMeta(DType dtype, Ints sizes, const TensorOptions& options) {
  const std::size_t rank = sizes.size();
  const Device device = options.device;
  if (rank > max_rank) fail("a tensor has {} dimensions, and the limit is {}", rank, max_rank);
  if (options.strides.size_ != 0 && options.strides.size_ != rank) {
    fail("a tensor has {} sizes but {} strides", rank, options.strides.size_);
  }
  if (device.index < 0 || (device.index > 0 && device.type != DeviceType::cuda)) {
    fail("{} is not a valid index for the device {}", device.index, to_string(device));
  }
  words_[0] = PackedMeta::header_word(dtype, device, options.requires_grad, rank);
  words_[1] = std::bit_cast<std::int64_t>(options.keys ? normalized(*options.keys)
                                                       : DispatchKeySet::default_for(device.type));
  std::int64_t step = 1;
  for (std::size_t dim = rank; dim-- > 0;) {
    if (sizes[dim] < 0) fail("a tensor's sizes[{}] is {}, which is negative", dim, sizes[dim]);
    words_[2 + dim] = sizes[dim];
    words_[2 + rank + dim] = options.strides.size_ == 0 ? step : options.strides.values_[dim];
    step = checked_multiply(step, std::max<std::int64_t>(sizes[dim], 1));
  }
  extent_of(*this);
}

std::int64_t TensorMeta::numel() const {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes()) count *= size;
  return count;
}

Extent extent_of(const TensorMeta& meta) {
  if (meta.numel() == 0) return {};
  const auto element = static_cast<std::int64_t>(size_of(meta.dtype()));
  Extent extent{0, element};
  for (std::size_t dim = 0; dim < meta.rank(); ++dim) {
    const std::int64_t reach =
        checked_multiply(checked_multiply(meta.sizes()[dim] - 1, meta.strides()[dim]), element);
    std::int64_t& side = reach < 0 ? extent.begin : extent.end;
    side = checked_add(side, reach);
  }
  checked_add(extent.end, checked_abs(extent.begin));
  return extent;
}

std::string to_string(const TensorMeta& meta) { return to_string(Value(pattern_of(meta))); }

}  // namespace kernary
