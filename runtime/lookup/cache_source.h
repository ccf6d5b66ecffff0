#pragma once

#include <map>
#include <mutex>

#include "cache/remote/remote.h"
#include "cache/store/local_cache.h"
#include "runtime/lookup/entry_source.h"
#include "runtime/lookup/nearby_entries.h"

namespace kernary {

/// One op's entries in the writable cache. Other processes change it, so none is kept in memory.
class CacheSource final : public EntrySource {
 public:
  /// All must outlive it. `remote` may be null.
  CacheSource(LocalCache& cache, Remote* remote, const OpDefinition& op)
      : cache_(cache), remote_(remote), op_(op) {}

  [[nodiscard]] std::string name() const override { return cache_.file().string(); }
  void search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) override;
  Candidates near(const Call& call, Effort effort) override;
  std::optional<std::vector<const Code*>> load(const Entry& entry, CodeLoader& loader) override;
  void note_use(const Entry& entry) override;

 private:
  bool may_beat_a_bundle(std::int64_t signature);

  LocalCache& cache_;
  Remote* remote_;
  const OpDefinition& op_;
  std::mutex mutex_;
  std::map<std::int64_t, bool> has_signature_;
  std::map<std::int64_t, NearbyEntries> nearby_;  ///< By the format of the cache's file.
};

/// Has the remote keep an entry that is in use, and take it from the cache again if it was lost.
void keep_on_remote(Remote& remote, LocalCache& cache, const Entry& entry);

}  // namespace kernary
