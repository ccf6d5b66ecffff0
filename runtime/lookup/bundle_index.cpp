#include "runtime/lookup/bundle_index.h"

#include <algorithm>

namespace kernary {
namespace {

/// After this many queries that found nothing, it is cheaper to know every bucket of a group.
constexpr int queries_before_listing = 32;

std::vector<const Product*> flat_sizes(const Guard& guard) {
  std::vector<const Product*> sizes;
  sizes.reserve(max_rank);
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) sizes.push_back(&size);
  });
  return sizes;
}

}  // namespace

BundleIndex::RangeFilter BundleIndex::filter_of(const Guard& guard) {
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

std::vector<BundleIndex::MaskGroup>& BundleIndex::mask_groups(std::int64_t signature) {
  const auto [found, is_new] = mask_groups_.try_emplace(signature);
  if (is_new) {
    for (const auto mask : unless_damaged(bundle_, [&] { return bundle_.masks(signature); })) {
      found->second.push_back({.mask = mask});
    }
  }
  return found->second;
}

const BundleIndex::Bucket* BundleIndex::bucket(std::int64_t signature, MaskGroup& group,
                                               std::int64_t id) {
  if (const auto known = group.read.find(id); known != group.read.end()) return &known->second;
  if (group.listed && !std::ranges::binary_search(*group.listed, id)) return nullptr;
  std::vector<Entry> entries =
      unless_damaged(bundle_, [&] { return bundle_.entries_at({signature, group.mask, id}); });
  if (entries.empty()) {
    if (++group.fruitless_queries == queries_before_listing) {
      group.listed = unless_damaged(
          bundle_, [&] { return std::optional(bundle_.buckets(signature, group.mask)); });
    }
    return nullptr;
  }
  Bucket fresh{read_candidates(std::move(entries), op_, &bundle_), {}};
  for (const auto& candidate : fresh.candidates)
    fresh.filters.push_back(filter_of(candidate->guard()));
  return &group.read.emplace(id, std::move(fresh)).first->second;
}

void BundleIndex::search(const Call& call, std::int64_t signature, const Usable& usable,
                         std::optional<Found>& best) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(max_rank);
  for_each_tensor(call.guard(), [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) sizes.push_back(size.factor());
  });
  const auto passes = [&](const RangeFilter& filter) {
    if (filter.position >= sizes.size()) return true;
    // One comparison, because which side a size falls on is hard to predict.
    const auto above_min = static_cast<std::uint64_t>(sizes[filter.position]) - filter.min;
    return above_min <= static_cast<std::uint64_t>(filter.max) - filter.min;
  };
  const std::scoped_lock lock(mutex_);
  for (MaskGroup& group : mask_groups(signature)) {
    const Bucket* filed = bucket(signature, group, bucket_of(call.guard(), group.mask));
    if (filed == nullptr) continue;
    const std::vector<RangeFilter>& filters = filed->filters;
    for (auto filter = std::ranges::find_if(filters, passes); filter != filters.end();
         filter = std::find_if(filter + 1, filters.end(), passes)) {
      const auto& candidate = filed->candidates[filter - filters.begin()];
      if (best && !candidate->precedes(*best->candidate)) break;
      auto symbols = match(candidate->guard(), call);
      if (symbols && usable(*candidate)) {
        best = Found{candidate, std::move(*symbols)};
        break;
      }
    }
  }
}

Candidates BundleIndex::filed_near(const Call& call) {
  const std::int64_t signature = signature_of(call.guard());
  const std::scoped_lock lock(mutex_);
  Candidates all;
  for (MaskGroup& group : mask_groups(signature)) {
    if (const Bucket* filed = bucket(signature, group, bucket_of(call.guard(), group.mask))) {
      all.insert(all.end(), filed->candidates.begin(), filed->candidates.end());
    }
  }
  return all;
}

Candidates BundleIndex::filed_at(const GuardKey& key) {
  const std::scoped_lock lock(mutex_);
  std::vector<MaskGroup>& all = mask_groups(key.signature);
  const auto group = std::ranges::find(all, key.mask, &MaskGroup::mask);
  const Bucket* filed = group != all.end() ? bucket(key.signature, *group, key.bucket) : nullptr;
  return filed != nullptr ? filed->candidates : Candidates();
}

}  // namespace kernary
