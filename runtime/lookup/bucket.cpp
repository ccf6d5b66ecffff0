#include "runtime/lookup/bucket.h"

#include <algorithm>

#include "cache/base/hash.h"

namespace kernary {
namespace {

std::vector<const Product*> flat_sizes(const Guard& guard) {
  std::vector<const Product*> sizes;
  sizes.reserve(max_rank);
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) sizes.push_back(&size);
  });
  return sizes;
}

/// Whether it is a number or a list of numbers, which only an equal value matches.
bool is_fixed_number(const Value& value) {
  if (const auto* items = value.as<List>()) return std::ranges::all_of(*items, is_fixed_number);
  const auto* number = value.as<Number>();
  return number != nullptr && number->bits;
}

void add_numbers(Hasher& hasher, const Value& value) {
  if (const auto* number = value.as<Number>()) hasher.add(number->bits.value_or(0));
  if (const auto* items = value.as<List>()) {
    for (const Value& item : *items) add_numbers(hasher, item);
  }
}

std::int64_t hash_of_arguments(const Guard& guard, const std::vector<std::string>& names) {
  if (names.empty()) return 0;
  Hasher hasher;
  for (const std::string& name : names) add_numbers(hasher, guard[name]);
  return hasher.checksum();
}

}  // namespace

Bucket::Bucket(Candidates candidates) : candidates_(std::move(candidates)) {
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    const Guard& guard = candidates_[i]->guard();
    std::vector<std::string> fixed;
    for (const NamedValue& argument : guard.arguments) {
      if (is_fixed_number(argument.value)) fixed.push_back(argument.name);
    }
    auto group = std::ranges::find(groups_, fixed, &IntegerGroup::arguments);
    if (group == groups_.end()) group = groups_.insert(group, {fixed, {}});
    group->filters[hash_of_arguments(guard, fixed)].emplace_back(filter_of(guard)).candidate = i;
  }
}

Bucket::RangeFilter Bucket::filter_of(const Guard& guard) {
  const auto width = [](const RangeFilter& filter) {
    return static_cast<std::uint64_t>(filter.max) - static_cast<std::uint64_t>(filter.min);
  };
  RangeFilter narrowest;
  const std::vector<const Product*> sizes = flat_sizes(guard);
  for (std::size_t position = 0; position < sizes.size(); ++position) {
    if (sizes[position]->is_number()) continue;
    if (const Constraint* constraint = guard.constraint_on(sizes[position]->symbols().front())) {
      const RangeFilter filter{position, constraint->min, constraint->max};
      if (width(filter) < width(narrowest)) narrowest = filter;
    }
  }
  return narrowest;
}

void Bucket::search(const Call& call, const Usable& usable, std::optional<Found>& best) const {
  const std::vector<const Product*> sizes = flat_sizes(call.guard());
  const auto passes = [&](const RangeFilter& filter) {
    if (filter.position >= sizes.size()) return true;
    // One comparison, because which side a size falls on is hard to predict.
    const auto size = static_cast<std::uint64_t>(sizes[filter.position]->factor());
    return size - filter.min <= static_cast<std::uint64_t>(filter.max) - filter.min;
  };
  for (const IntegerGroup& group : groups_) {
    const auto found = group.filters.find(hash_of_arguments(call.guard(), group.arguments));
    if (found == group.filters.end()) continue;
    for (const RangeFilter& filter : found->second) {
      if (!passes(filter)) continue;
      const auto& candidate = candidates_[filter.candidate];
      if (best && !candidate->precedes(*best->candidate)) break;
      if (offer(candidate, call, usable, best)) break;
    }
  }
}

}  // namespace kernary
