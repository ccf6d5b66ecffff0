#pragma once

#include <kernary/error.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "cache/store/local_cache.h"
#include "runtime/lookup/bundle_index.h"
#include "runtime/lookup/entry_rules.h"

namespace kernary {

/// The entry that a call came closest to matching.
struct Nearest {
  std::string guard;  ///< Empty if the op has no entries.
  std::string origin;
  std::vector<Difference> differences;  ///< Never empty.
};

/// One op, and the search for its entries: in the bundles, then in the writable cache.
/// Safe to share between threads.
class Finder {
 public:
  /// How many entries to read in search of the nearest, beyond those of the call's own sizes.
  enum class Effort : std::uint8_t { glance, thorough };

  /// The stores must outlive it. `cache` may be null.
  Finder(OpDefinition op, std::span<const std::unique_ptr<Store>> bundles, LocalCache* cache);
  Finder(const Finder&) = delete;
  Finder& operator=(const Finder&) = delete;
  ~Finder() = default;

  [[nodiscard]] const OpDefinition& op() const { return op_; }
  std::deque<BundleIndex>& indexes() { return indexes_; }

  /// The winner among the entries that match, that the rules allow, and that `usable` accepts.
  std::optional<Found> find(const Call& call, const EntryRules& rules, const Usable& usable);
  Nearest nearest(const Call& call, const EntryRules& rules, Effort effort);

  /// The file or the remote that holds an entry.
  [[nodiscard]] std::string origin(const Candidate& candidate) const;

 private:
  OpDefinition op_;
  std::deque<BundleIndex> indexes_;
  LocalCache* cache_;
};

/// The lines that follow a miss's first: the nearest guard, and each difference.
std::string describe(const Nearest& nearest);

}  // namespace kernary
