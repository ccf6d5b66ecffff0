#include "runtime/dispatch/overlap_check.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/guard.h"
#include "cache/guard/schema.h"
#include "cache/types/overlap.h"
#include "runtime/dispatch/close_pairs.h"
#include "runtime/dispatch/small_buffer.h"

namespace kernary {
namespace {

std::string name_of(const OverlapCheck::Region& region) {
  return region.item < 0 ? region.argument : item_name(region.argument, region.item);
}

}  // namespace

OverlapCheck::OverlapCheck(std::string op, std::vector<Region> regions, bool in_place)
    : in_place_(in_place), regions_(std::move(regions)), op_(std::move(op)) {
  const auto written = std::ranges::find_if(regions_, &Region::is_written);
  if (written == regions_.end()) return;
  has_input_list_ = std::ranges::any_of(regions_, [](const Region& region) {
    return region.item >= 0 && region.argument != out_name;
  });
  std::iter_swap(written, regions_.begin());
  has_several_outputs_ = std::ranges::count_if(regions_, &Region::is_written) > 1;
  if (has_several_outputs_) return;
  const Region& output = regions_.front();
  output_ = output.slot;
  neighbours_.reserve(regions_.size() - 1);
  for (std::uint32_t i = 1; i < regions_.size(); ++i) {
    const Region& input = regions_[i];
    const auto nearest = static_cast<std::uint64_t>(output.extent.begin) - input.extent.end + 1;
    const auto beyond = static_cast<std::uint64_t>(output.extent.end) - input.extent.begin;
    neighbours_.push_back({nearest, beyond - nearest, input.slot, i, may_be_one(output, input)});
  }
}

bool OverlapCheck::are_paired(const Region& written, const Region& other) const {
  return !has_input_list_ || written.item == other.item;
}

bool OverlapCheck::may_be_one(const Region& written, const Region& other) const {
  const bool is_allowed = in_place_ ? are_paired(written, other) : written.may_be == other.argument;
  return is_allowed && !other.is_written && same_elements(other.meta, written.meta);
}

void OverlapCheck::check(std::span<const std::int64_t> values) const {
  if (has_several_outputs_) return check_all_pairs(values);
  check_one_output(values);
}

void OverlapCheck::check_all_pairs(std::span<const std::int64_t> values) const {
  SmallBuffer<Footprint, 16> all(regions_.size());
  for (std::uint32_t i = 0; const Region& region : regions_) {
    const auto address = static_cast<std::uint64_t>(values[region.slot]);
    all.all[i] = {address + region.extent.begin, address + region.extent.end, &region.meta, i,
                  region.is_written};
    ++i;
  }
  const auto check_both = [&](const Footprint& written, const Footprint& other) {
    const Region& first = regions_[written.index];
    const Region& second = regions_[other.index];
    check_pair(first, values[first.slot], second, values[second.slot]);
  };
  for_each_close_pair(all.all, std::cref(check_both));
}

void OverlapCheck::check_pair(const Region& written, std::int64_t at, const Region& other,
                              std::int64_t other_at) const {
  // A null pointer is refused later, with a better message.
  if (at == 0 || written.meta.device() != other.meta.device()) return;
  if (at == other_at && may_be_one(written, other)) return;
  if (!overlap(written.meta, other.meta, other_at - at)) return;
  if (in_place_ && are_paired(written, other) && !other.is_written) {
    fail("{}: {} partly overlaps {}; it must be the very same elements, or separate memory", op_,
         name_of(written), name_of(other));
  }
  fail("{}: {} overlaps {}; it must be separate memory", op_, name_of(written), name_of(other));
}

}  // namespace kernary
