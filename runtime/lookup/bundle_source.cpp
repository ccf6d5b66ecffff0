#include "runtime/lookup/bundle_source.h"

#include <algorithm>
#include <iterator>

namespace kernary {
namespace {

/// After this many queries that found nothing, it is cheaper to know every bucket of a group.
constexpr std::size_t queries_before_listing = 32;
/// A glance at a bucket compares this many of its guards.
constexpr std::ptrdiff_t guards_in_a_glance = 16;

}  // namespace

std::vector<BundleSource::MaskGroup>& BundleSource::mask_groups(std::int64_t signature) {
  const auto [found, is_new] = mask_groups_.try_emplace(signature);
  if (is_new) {
    for (const auto mask : unless_damaged(bundle_, [&] { return bundle_.masks(signature); })) {
      found->second.push_back({.mask = mask});
    }
  }
  return found->second;
}

const Bucket* BundleSource::bucket(MaskGroup& group, const GuardKey& key) {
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
  return &group.read.try_emplace(key, read_candidates(std::move(entries), op_, this)).first->second;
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
  const std::scoped_lock lock(mutex_);
  for_each_bucket(lookup.call(), lookup.signature(),
                  [&](const Bucket& filed) { filed.search(lookup.call(), usable, best); });
}

Candidates BundleSource::near(const Call& call, Effort effort) {
  const std::scoped_lock lock(mutex_);
  Candidates all;
  for_each_bucket(call, signature_of(call.guard()), [&](const Bucket& filed) {
    const Candidates& each = filed.candidates();
    const bool takes_all = effort == Effort::thorough || std::ssize(each) < guards_in_a_glance;
    all.insert(all.end(), each.begin(), takes_all ? each.end() : each.begin() + guards_in_a_glance);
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
  return filed != nullptr ? filed->candidates() : Candidates();
}

}  // namespace kernary
