#pragma once

#include <kernary/tensor_meta.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kernary {

/// A tensor's metadata as words. Two tensors have the same metadata just if the words are equal.
class PackedMeta {
 public:
  static std::span<const std::int64_t> words(const TensorMeta& meta) {
    return {meta.words_.data(), 2 + (2 * meta.rank())};
  }
  /// By shifts, because GCC fills the struct in through partial registers, which takes a tenth of
  /// a hit's time for each tensor.
  static std::int64_t header_word(DType dtype, Device device, bool requires_grad,
                                  std::size_t rank) {
    static_assert(std::endian::native == std::endian::little);
    using Header = TensorMeta::Header;
    const auto at = [](std::size_t offset, auto value) {
      return static_cast<std::int64_t>(value) << (8 * offset);
    };
    return at(offsetof(Header, dtype), dtype) | at(offsetof(Header, device_type), device.type) |
           at(offsetof(Header, device_index), device.index) |
           at(offsetof(Header, requires_grad), requires_grad) | at(offsetof(Header, rank), rank);
  }
  /// For a tensor that will be compared with one that has passed the checks, or else checked. Null
  /// strides mean contiguous.
  static void assign_unchecked(TensorMeta& meta, DType dtype, Device device, std::size_t rank,
                               const std::int64_t* sizes, const std::int64_t* strides) {
    meta.words_[0] = header_word(dtype, device, false, rank);
    meta.words_[1] = std::bit_cast<std::int64_t>(DispatchKeySet::default_for(device.type));
    std::uint64_t step = 1;
    for (std::size_t dim = rank; dim-- > 0;) {
      meta.words_[2 + dim] = sizes[dim];
      meta.words_[2 + rank + dim] =
          strides != nullptr ? strides[dim] : static_cast<std::int64_t>(step);
      step *= sizes[dim] > 1 ? sizes[dim] : 1;
    }
  }
};

/// The bytes that a tensor touches, relative to its first element. Empty if it has no elements.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Throws if an offset overflows.
Extent extent_of(const TensorMeta& meta);

}  // namespace kernary
