#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "cache/guard/match.h"
#include "runtime/lookup/candidate.h"

namespace kernary {

/// An entry whose guard a call has matched.
struct Found {
  std::shared_ptr<Candidate> candidate;
  Symbols symbols;
};

/// Says whether an entry may be used, apart from its guard.
using Usable = std::function<bool(Candidate&)>;

/// One op's entries in one bundle, read as they are needed and then kept. Safe to share.
class BundleIndex {
 public:
  /// Both must outlive it.
  BundleIndex(Store& bundle, const OpDefinition& op) : bundle_(bundle), op_(op) {}

  /// Replaces `best` if a usable entry matches and precedes it.
  void search(const Call& call, std::int64_t signature, const Usable& usable,
              std::optional<Found>& best);

  /// The entries that are filed where the call is looked for, whether they match or not.
  Candidates filed_near(const Call& call);
  /// The entries filed under one key, in the order in which they win.
  Candidates filed_at(const GuardKey& key);

  [[nodiscard]] Store& bundle() const { return bundle_; }

 private:
  /// The range that a guard allows for one of its sizes: a quick way to rule it out.
  struct RangeFilter {
    std::size_t position = 0;
    std::int64_t min = Constraint::no_min;
    std::int64_t max = Constraint::no_max;
  };
  struct Bucket {
    Candidates candidates;
    std::vector<RangeFilter> filters;
  };
  /// The buckets of one signature and mask.
  struct MaskGroup {
    std::int64_t mask = 0;
    std::unordered_map<std::int64_t, Bucket> read;
    int fruitless_queries = 0;
    std::optional<std::vector<std::int64_t>> listed;  ///< Every bucket that there is, sorted.
  };

  static RangeFilter filter_of(const Guard& guard);
  std::vector<MaskGroup>& mask_groups(std::int64_t signature);
  const Bucket* bucket(std::int64_t signature, MaskGroup& group, std::int64_t id);

  Store& bundle_;
  const OpDefinition& op_;
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<MaskGroup>> mask_groups_;
};

}  // namespace kernary
