#include "runtime/lookup/bundle_index.h"

#include <algorithm>

namespace kernary {
namespace {

/// After this many queries that found nothing, it is cheaper to know every bucket of a shelf.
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

BundleIndex::Sieve BundleIndex::sieve_of(const Guard& guard) {
  const auto width = [](const Sieve& sieve) {
    return static_cast<std::uint64_t>(sieve.max) - static_cast<std::uint64_t>(sieve.min);
  };
  Sieve narrowest;
  const std::vector<const Product*> sizes = flat_sizes(guard);
  for (std::size_t position = 0; position < sizes.size(); ++position) {
    if (sizes[position]->is_number()) continue;
    if (const Constraint* constraint = guard.constraint_on(sizes[position]->symbols().front())) {
      const Sieve sieve{position, constraint->min, constraint->max};
      if (width(sieve) < width(narrowest)) narrowest = sieve;
    }
  }
  return narrowest;
}

std::vector<BundleIndex::Shelf>& BundleIndex::shelves(std::int64_t signature) {
  const auto [found, is_new] = shelves_.try_emplace(signature);
  if (is_new) {
    for (const auto mask : unless_damaged(bundle_, [&] { return bundle_.masks(signature); })) {
      found->second.push_back({.mask = mask});
    }
  }
  return found->second;
}

const BundleIndex::Bucket* BundleIndex::bucket(std::int64_t signature, Shelf& shelf,
                                               std::int64_t id) {
  if (const auto known = shelf.read.find(id); known != shelf.read.end()) return &known->second;
  if (shelf.listed && !std::ranges::binary_search(*shelf.listed, id)) return nullptr;
  std::vector<Entry> entries =
      unless_damaged(bundle_, [&] { return bundle_.entries_at({signature, shelf.mask, id}); });
  if (entries.empty()) {
    if (++shelf.fruitless_queries == queries_before_listing) {
      shelf.listed = unless_damaged(
          bundle_, [&] { return std::optional(bundle_.buckets(signature, shelf.mask)); });
    }
    return nullptr;
  }
  Bucket fresh{read_candidates(std::move(entries), op_, &bundle_), {}};
  for (const auto& candidate : fresh.candidates)
    fresh.sieves.push_back(sieve_of(candidate->guard()));
  return &shelf.read.emplace(id, std::move(fresh)).first->second;
}

void BundleIndex::search(const Call& call, std::int64_t signature, const Usable& usable,
                         std::optional<Found>& best) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(max_rank);
  for_each_tensor(call.guard(), [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) sizes.push_back(size.factor());
  });
  const auto passes = [&](const Sieve& sieve) {
    if (sieve.position >= sizes.size()) return true;
    // One comparison, because which side a size falls on is hard to predict.
    const auto above_min = static_cast<std::uint64_t>(sizes[sieve.position]) - sieve.min;
    return above_min <= static_cast<std::uint64_t>(sieve.max) - sieve.min;
  };
  const std::scoped_lock lock(mutex_);
  for (Shelf& shelf : shelves(signature)) {
    const Bucket* filed = bucket(signature, shelf, bucket_of(call.guard(), shelf.mask));
    if (filed == nullptr) continue;
    const std::vector<Sieve>& sieves = filed->sieves;
    for (auto sieve = std::ranges::find_if(sieves, passes); sieve != sieves.end();
         sieve = std::find_if(sieve + 1, sieves.end(), passes)) {
      const auto& candidate = filed->candidates[sieve - sieves.begin()];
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
  for (Shelf& shelf : shelves(signature)) {
    if (const Bucket* filed = bucket(signature, shelf, bucket_of(call.guard(), shelf.mask))) {
      all.insert(all.end(), filed->candidates.begin(), filed->candidates.end());
    }
  }
  return all;
}

Candidates BundleIndex::filed_at(const GuardKey& key) {
  const std::scoped_lock lock(mutex_);
  std::vector<Shelf>& all = shelves(key.signature);
  const auto shelf = std::ranges::find(all, key.mask, &Shelf::mask);
  const Bucket* filed = shelf != all.end() ? bucket(key.signature, *shelf, key.bucket) : nullptr;
  return filed != nullptr ? filed->candidates : Candidates();
}

}  // namespace kernary
