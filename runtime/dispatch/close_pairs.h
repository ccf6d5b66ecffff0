#pragma once

#include <kernary/tensor_meta.h>

#include <cstdint>
#include <functional>
#include <span>

namespace kernary {

/// Where a tensor with elements lies in memory.
struct Footprint {
  std::uint64_t begin;  ///< The address of its lowest byte.
  std::uint64_t end;
  const TensorMeta* meta;
  std::uint32_t index;  ///< For the caller's own use.
  bool is_written;
  /// Scratch, for the interval that it is being sorted by.
  std::uint64_t low;
  std::uint64_t high;
};

using VisitPair = std::function<void(const Footprint& written, const Footprint& other)>;

/// Visits every pair that shares a byte and has a written tensor, and few other pairs. Reorders the
/// footprints.
///
/// Tensors are grouped by the ranges of addresses that they span. Interleaved views, such as the
/// columns of a matrix, all span the same range, so a large group is split again by its addresses
/// modulo a stride. The time is then about n log n, where trying each pair would take n².
void for_each_close_pair(std::span<Footprint> footprints, const VisitPair& visit);

}  // namespace kernary
