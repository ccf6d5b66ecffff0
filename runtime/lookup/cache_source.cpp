#include "runtime/lookup/cache_source.h"

namespace kernary {

/// It is asked once, so that the calls which a bundle serves do not each pay for a query.
bool CacheSource::may_beat_a_bundle(std::int64_t signature) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = has_signature_.try_emplace(signature);
  if (is_new) known->second = cache_.has_entries(signature);
  return known->second;
}

void CacheSource::search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) {
  if (best && !may_beat_a_bundle(lookup.signature())) return;
  // A miss stores only exact guards, so the text finds them whatever else the cache holds.
  std::vector<Entry> entries = cache_.entries(
      [&](Store& store) { return store.entries_for(lookup.call().guard(), lookup.exact_text()); });
  for (const auto& candidate : read_candidates(std::move(entries), op_, this)) {
    if (offer(candidate, lookup.call(), usable, best)) return;
  }
}

Candidates CacheSource::near(const Call& call, Effort effort) {
  const std::scoped_lock lock(mutex_);
  return read_candidates(cache_.entries([&](Store& store) {
    return nearby_[store.format()].find(store, call, effort);
  }),
                         op_, this);
}

std::optional<std::vector<const Code*>> CacheSource::load(const Entry& entry, CodeLoader& loader) {
  return loader.load_all(entry.artifacts(),
                         [&](const std::string& key) { return cache_.artifact(key); });
}

void CacheSource::note_use(const Entry& entry) {
  cache_.note_use(entry);
  if (remote_ != nullptr) keep_on_remote(*remote_, cache_, entry);
}

void keep_on_remote(Remote& remote, LocalCache& cache, const Entry& entry) {
  remote.keep_alive(entry, [&cache](const std::string& key) { return cache.artifact(key); });
}

}  // namespace kernary
