#pragma once

#include <compare>
#include <cstdint>

#include "cache/guard/guard.h"

namespace kernary {

/// Where a guard is filed. It only narrows a search: the whole guard is always compared.
///
/// A call can match just those guards that have its signature and, for their mask, its bucket, and
/// either its layout or none. An op has few distinct masks, so a lookup is a few probes however
/// many guards there are.
struct GuardKey {
  std::int64_t signature = 0;  ///< Hashes the op, and each tensor's name, dtype, device and rank.
  std::int64_t mask = 0;       ///< A bit for each of the first 63 sizes that is a number.
  std::int64_t bucket = 0;     ///< Hashes those numbers.
  /// Hashes all sizes and strides, if the guard has no symbols. Else 0, as it always is in
  /// format 1.
  std::int64_t layout = 0;

  friend auto operator<=>(const GuardKey&, const GuardKey&) = default;
};

std::int64_t signature_of(const Guard& guard);
std::int64_t mask_of(const Guard& guard);
std::int64_t bucket_of(const Guard& guard, std::int64_t mask);
std::int64_t layout_of(const Guard& guard);
GuardKey key_of(const Guard& guard);

}  // namespace kernary
