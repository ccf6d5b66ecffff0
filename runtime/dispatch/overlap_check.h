#pragma once

#include <kernary/tensor_meta.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/types/packed_meta.h"

namespace kernary {

/// Refuses a call that would write to memory which it also reads, or writes twice. Immutable.
class OverlapCheck {
 public:
  /// A tensor with elements that the caller gave.
  struct Region {
    std::uint32_t slot;  ///< Where its address is among the call's values.
    std::string argument;
    std::int64_t item;  ///< -1 if the argument is no list.
    TensorMeta meta;
    bool is_written = false;
    std::string may_be;  ///< As in `Recipe::Output`.
    Extent extent = extent_of(meta);
  };

  OverlapCheck() = default;
  OverlapCheck(std::string op, std::vector<Region> regions, bool in_place);

  /// All that a call with one written tensor needs. `given[slot]` is an address.
  template <class Given>
  void check_one_output(const Given& given) const {
    for (const Neighbour& input : neighbours_) {
      const std::uint64_t distance = static_cast<std::uint64_t>(given[input.slot]) - given[output_];
      if (distance - input.nearest < input.span && (distance != 0 || !input.may_be_output))
          [[unlikely]] {
        check_pair(regions_.front(), given[output_], regions_[input.region], given[input.slot]);
      }
    }
  }

  void check(std::span<const std::int64_t> values) const;

  [[nodiscard]] std::size_t heap_bytes() const {
    return (neighbours_.capacity() * sizeof(Neighbour)) + (regions_.capacity() * sizeof(Region));
  }

 private:
  /// An input beside the output. Their extents meet if `input - output - nearest` is below `span`.
  struct Neighbour {
    std::uint64_t nearest;
    std::uint64_t span;
    std::uint32_t slot;
    std::uint32_t region;
    bool may_be_output;
  };

  /// Whether an element of one is computed from the other's, as far as lists go.
  [[nodiscard]] bool are_paired(const Region& written, const Region& other) const;
  [[nodiscard]] bool may_be_one(const Region& written, const Region& other) const;
  void check_pair(const Region& written, std::int64_t at, const Region& other,
                  std::int64_t other_at) const;
  void check_all_pairs(std::span<const std::int64_t> values) const;

  std::vector<Neighbour> neighbours_;
  std::uint32_t output_ = 0;
  bool has_several_outputs_ = false;
  bool has_input_list_ = false;
  bool in_place_ = false;
  std::vector<Region> regions_;  ///< A written one first.
  std::string op_;
};

}  // namespace kernary
