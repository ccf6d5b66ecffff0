#include "runtime/dispatch/overlap_check.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/guard.h"
#include "cache/guard/schema.h"
#include "cache/types/overlap.h"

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
  if (has_several_outputs_) return check_by_sorting(values);
  check_one_output(values);
}

void OverlapCheck::check_by_sorting(std::span<const std::int64_t> values) const {
  struct Bytes {
    std::int64_t begin;
    std::int64_t end;
    const Region* region;
  };
  std::vector<Bytes> all;
  all.reserve(regions_.size());
  for (const Region& region : regions_) {
    const std::int64_t address = values[region.slot];
    all.push_back({address + region.extent.begin, address + region.extent.end, &region});
  }
  std::ranges::sort(all, {}, &Bytes::begin);
  for (auto first = all.begin(); first != all.end(); ++first) {
    for (auto second = first + 1; second != all.end() && second->begin < first->end; ++second) {
      const bool is_first_written = first->region->is_written;
      const Region& written = *(is_first_written ? first : second)->region;
      const Region& other = *(is_first_written ? second : first)->region;
      if (written.is_written) check_pair(written, values[written.slot], other, values[other.slot]);
    }
  }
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
