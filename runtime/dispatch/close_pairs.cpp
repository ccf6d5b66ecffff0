#include "runtime/dispatch/close_pairs.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace kernary {
namespace {

using Group = std::span<Footprint>;

/// In bytes. 0 for a dimension that goes nowhere.
std::uint64_t step_along(const TensorMeta& meta, std::size_t dim) {
  return meta.sizes()[dim] > 1 ? std::abs(meta.strides()[dim]) * size_of(meta.dtype()) : 0;
}

/// The strides at which the group's tensors are likely to repeat.
std::vector<std::uint64_t> likely_periods(Group group) {
  std::uint64_t common = 0;
  for (const Footprint& each : group) {
    std::uint64_t largest = 0;
    for (std::size_t dim = 0; dim < each.meta->rank(); ++dim) {
      largest = std::max(largest, step_along(*each.meta, dim));
    }
    common = std::gcd(common, largest);
  }
  std::vector<std::uint64_t> periods = {common};
  for (const Footprint* sample : {&group.front(), &group[group.size() / 2], &group.back()}) {
    for (std::size_t dim = 0; dim < sample->meta->rank(); ++dim) {
      const std::uint64_t step = step_along(*sample->meta, dim);
      if (std::ranges::count(periods, step) == 0) periods.push_back(step);
    }
  }
  std::erase(periods, 0);
  return periods;
}

/// Sorts by intervals that hold all of each tensor's addresses modulo the period. They start where
/// no interval wraps round. False if there is no such place.
bool sort_by_remainders(Group group, std::uint64_t period) {
  std::uint64_t wrapped = 0;
  for (Footprint& each : group) {
    each.low = each.begin % period;
    each.high = each.low + size_of(each.meta->dtype());
    for (std::size_t dim = 0; dim < each.meta->rank(); ++dim) {
      each.high += step_along(*each.meta, dim) % period * (each.meta->sizes()[dim] - 1);
    }
    if (each.high > period) wrapped = std::max(wrapped, each.high - period);
  }
  std::ranges::sort(group, {}, &Footprint::low);
  auto first = group.begin();
  for (; first != group.end() && first->low < wrapped; ++first) {
    wrapped = std::max(wrapped, first->high);
    first->low += period;
    first->high += period;
  }
  std::rotate(group.begin(), first, group.end());
  return first != group.end();
}

/// The leading footprints whose sorted intervals are connected.
Group first_run(Group sorted) {
  std::size_t count = 1;
  for (std::uint64_t reach = sorted[0].high; count < sorted.size() && sorted[count].low < reach;) {
    reach = std::max(reach, sorted[count++].high);
  }
  return sorted.first(count);
}

void try_each_pair(Group group, const VisitPair& visit) {
  for (const Footprint& written : group) {
    if (!written.is_written) continue;
    for (const Footprint& other : group) {
      const bool is_new_pair = !other.is_written || other.index > written.index;
      if (is_new_pair && other.begin < written.end && written.begin < other.end) {
        visit(written, other);
      }
    }
  }
}

void search_group(Group group, const VisitPair& visit, std::size_t depth);

void search_runs(Group sorted, const VisitPair& visit, std::size_t depth) {
  while (!sorted.empty()) {
    const Group run = first_run(sorted);
    sorted = sorted.subspan(run.size());
    if (run.size() > 1) search_group(run, visit, depth + 1);
  }
}

void sort_by_addresses(Group group) {
  for (Footprint& each : group) {
    each.low = each.begin;
    each.high = each.end;
  }
  std::ranges::sort(group, {}, &Footprint::low);
}

void search_group(Group group, const VisitPair& visit, std::size_t depth) {
  constexpr std::ptrdiff_t few_written = 4;
  if (depth < 2 * max_rank && std::ranges::count_if(group, &Footprint::is_written) > few_written) {
    const auto splits = [&] { return first_run(group).size() < group.size(); };
    sort_by_addresses(group);
    if (splits()) return search_runs(group, visit, depth);
    for (const std::uint64_t period : likely_periods(group)) {
      if (sort_by_remainders(group, period) && splits()) return search_runs(group, visit, depth);
    }
  }
  try_each_pair(group, visit);
}

}  // namespace

void for_each_close_pair(std::span<Footprint> footprints, const VisitPair& visit) {
  if (!footprints.empty()) search_group(footprints, visit, 0);
}

}  // namespace kernary
