#pragma once

#include <kernary/tensor_meta.h>

#include <cstdint>
#include <span>

namespace kernary {

/// A tensor's metadata as words. Two tensors have the same metadata just if the words are equal.
class PackedMeta {
 public:
  static std::span<const std::int64_t> words(const TensorMeta& meta) {
    return {meta.words_.data(), 2 + (2 * meta.rank())};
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
