#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/lookup/bucket.h"
#include "runtime/lookup/entry_source.h"
#include "runtime/lookup/nearby_entries.h"

namespace kernary {

/// One op's entries in one bundle, read as they are needed and then kept.
class BundleSource final : public EntrySource {
 public:
  /// Both must outlive it.
  BundleSource(Store& bundle, const OpDefinition& op) : bundle_(bundle), op_(op) {}

  [[nodiscard]] std::string name() const override { return bundle_.name(); }
  [[nodiscard]] Store* bundle() const override { return &bundle_; }
  void search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) override;
  Candidates near(const Call& call, Effort effort) override;
  std::optional<std::vector<const Code*>> load(const Entry& entry, CodeLoader& loader) override;

  /// The entries filed under one key, in the order in which they win.
  Candidates filed_at(const GuardKey& key);

 private:
  struct KeyHash {
    std::size_t operator()(const GuardKey& key) const { return key.bucket ^ (key.layout / 2); }
  };
  /// The buckets of one signature and mask.
  struct MaskGroup {
    std::int64_t mask = 0;
    std::unordered_map<GuardKey, Bucket, KeyHash> read;
    std::size_t fruitless_queries = 0;
    std::optional<std::vector<GuardKey>> listed;  ///< Every key that there is, sorted.
  };

  std::vector<MaskGroup>& mask_groups(std::int64_t signature);
  const Bucket* bucket(MaskGroup& group, const GuardKey& key);
  template <class Visit>
  void for_each_bucket(const Call& call, std::int64_t signature, Visit visit);

  Store& bundle_;
  const OpDefinition& op_;
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<MaskGroup>> mask_groups_;
  NearbyEntries nearby_;
};

}  // namespace kernary
