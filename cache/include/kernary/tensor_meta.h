#pragma once

#include <kernary/device.h>
#include <kernary/dispatch_keys.h>
#include <kernary/dtype.h>
#include <kernary/export.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>
#include <string>

namespace kernary {

inline constexpr std::size_t max_rank = 16;

/// A list of integers passed to a function: `{2, 3}`, a vector, an array or a span. Owns nothing.
class Ints : public std::span<const std::int64_t> {
 public:
  constexpr Ints() = default;
  constexpr Ints(std::initializer_list<std::int64_t> values)
      : span(values.begin(), values.size()) {}
  template <std::ranges::contiguous_range Range>
  constexpr Ints(const Range& values)  // NOLINT(google-explicit-constructor)
      : span(std::ranges::data(values), std::ranges::size(values)) {}
};

/// As `Ints`, but a copy, so that options which hold one can be kept.
class Strides {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Strides() {}  // Not defaulted, which would have every view clear the array.
  Strides(std::initializer_list<std::int64_t> values) : Strides(Ints(values)) {}
  template <std::ranges::contiguous_range Range>
  Strides(const Range& values) : size_(std::ranges::size(values)) {
    for (std::size_t i = 0; i < size_ && i < max_rank; ++i)
      values_[i] = std::ranges::data(values)[i];
  }
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class TensorMeta;
  std::size_t size_ = 0;
  std::array<std::int64_t, max_rank> values_;
};

/// The metadata that most tensors leave at its default.
struct TensorOptions {
  Strides strides{};  ///< In elements. Empty means contiguous.
  Device device{};
  std::optional<DispatchKeySet> keys{};  ///< Unset means `DispatchKeySet::default_for` the device.
  bool requires_grad = false;
};

/// Everything about a tensor that a guard compares. A plain value.
class KERNARY_API TensorMeta {
 public:
  /// Throws if a size is negative, the rank passes `max_rank`, or the tensor cannot fit in memory.
  TensorMeta(DType dtype, Ints sizes, const TensorOptions& options = {});

  [[nodiscard]] DType dtype() const { return header().dtype; }
  [[nodiscard]] Device device() const { return {header().device_type, header().device_index}; }
  [[nodiscard]] bool requires_grad() const { return header().requires_grad != 0; }
  [[nodiscard]] DispatchKeySet keys() const { return std::bit_cast<DispatchKeySet>(words_[1]); }
  [[nodiscard]] std::size_t rank() const { return header().rank; }
  [[nodiscard]] std::span<const std::int64_t> sizes() const { return {&words_[2], rank()}; }
  [[nodiscard]] std::span<const std::int64_t> strides() const {
    return {&words_[2 + rank()], rank()};
  }
  /// The number of elements.
  [[nodiscard]] std::int64_t numel() const;

 private:
  friend class PackedMeta;

  struct Header {
    DType dtype;
    DeviceType device_type;
    std::int16_t device_index;
    std::uint16_t requires_grad;
    std::uint16_t rank;
  };
  [[nodiscard]] Header header() const { return std::bit_cast<Header>(words_[0]); }

  // Header, keys, sizes, strides: a hit compares them as one run of words. The rest is never read.
  std::array<std::int64_t, 2 + (2 * max_rank)> words_;
};

/// The tensor in the notation, such as "f32[2,3]{strides=[1,2]}".
KERNARY_API std::string to_string(const TensorMeta& meta);

}  // namespace kernary
