#include "runtime/lookup/bundle_source.h"

#include <algorithm>
#include <iterator>

namespace kernary {
namespace {

/// After this many queries that found nothing, it is cheaper to know every bucket of a group.
constexpr std::size_t queries_before_listing = 32;

std::vector<const Product*> flat_sizes(const Guard& guard) {
  std::vector<const Product*> sizes;
  sizes.reserve(max_rank);
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) sizes.push_back(&size);
  });
  return sizes;
}

}  // namespace

BundleSource::RangeFilter BundleSource::filter_of(const Guard& guard) {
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

std::vector<BundleSource::MaskGroup>& BundleSource::mask_groups(std::int64_t signature) {
  const auto [found, is_new] = mask_groups_.try_emplace(signature);
  if (is_new) {
    for (const auto mask : unless_damaged(bundle_, [&] { return bundle_.masks(signature); })) {
      found->second.push_back({.mask = mask});
    }
  }
  return found->second;
}

const BundleSource::Bucket* BundleSource::bucket(MaskGroup& group, const GuardKey& key) {
  if (const auto known = group.read.find(key); known != group.read.end()) return &known->second;
  if (group.listed && !std::ranges::binary_search(*group.listed, key)) return nullptr;
  std::vector<Entry> entries = unless_damaged(bundle_, [&] { return bundle_.entries_at(key); });
  if (entries.empty()) {
    if (++group.fruitless_queries == queries_before_listing) {
      group.listed = unless_damaged(
          bundle_, [&] { return std::optional(bundle_.keys(key.signature, key.mask)); });
    }
    return nullptr;
  }
  Bucket fresh{read_candidates(std::move(entries), op_, this), {}};
  for (const auto& candidate : fresh.candidates) {
    fresh.filters.push_back(filter_of(candidate->guard()));
  }
  return &group.read.emplace(key, std::move(fresh)).first->second;
}

/// Each that can hold a guard which the call matches.
template <class Visit>
void BundleSource::for_each_bucket(const Call& call, std::int64_t signature, Visit visit) {
  const std::int64_t exact_mask = mask_of(call.guard());
  for (MaskGroup& group : mask_groups(signature)) {
    const GuardKey key{signature, group.mask, bucket_of(call.guard(), group.mask)};
    if (group.mask == exact_mask && bundle_.format() > 1) {
      const GuardKey exact{signature, key.mask, key.bucket, layout_of(call.guard())};
      if (const Bucket* filed = bucket(group, exact)) visit(*filed);
    }
    if (const Bucket* filed = bucket(group, key)) visit(*filed);
  }
}

void BundleSource::search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) {
  const Call& call = lookup.call();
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
  for_each_bucket(call, lookup.signature(), [&](const Bucket& filed) {
    const std::vector<RangeFilter>& filters = filed.filters;
    for (auto filter = std::ranges::find_if(filters, passes); filter != filters.end();
         filter = std::find_if(filter + 1, filters.end(), passes)) {
      const auto& candidate = filed.candidates[filter - filters.begin()];
      if (best && !candidate->precedes(*best->candidate)) break;
      if (offer(candidate, call, usable, best)) break;
    }
  });
}

Candidates BundleSource::near(const Call& call, Effort effort) {
  const std::scoped_lock lock(mutex_);
  Candidates all;
  for_each_bucket(call, signature_of(call.guard()), [&](const Bucket& filed) {
    all.insert(all.end(), filed.candidates.begin(), filed.candidates.end());
  });
  auto entries = unless_damaged(bundle_, [&] { return nearby_.find(bundle_, call, effort); });
  std::ranges::move(read_candidates(std::move(entries), op_, this), std::back_inserter(all));
  return all;
}

std::optional<std::vector<const Code*>> BundleSource::load(const Entry& entry, CodeLoader& loader) {
  auto code = loader.load_all(entry.artifacts(), [&](const std::string& key) {
    return unless_damaged(bundle_, [&] { return bundle_.artifact(key); });
  });
  if (!code) warn_of_damage(&bundle_);
  return code;
}

Candidates BundleSource::filed_at(const GuardKey& key) {
  const std::scoped_lock lock(mutex_);
  std::vector<MaskGroup>& all = mask_groups(key.signature);
  const auto group = std::ranges::find(all, key.mask, &MaskGroup::mask);
  const Bucket* filed = group != all.end() ? bucket(*group, key) : nullptr;
  return filed != nullptr ? filed->candidates : Candidates();
}

}  // namespace kernary
