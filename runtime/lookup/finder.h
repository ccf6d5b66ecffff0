#pragma once

#include <kernary/error.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/lookup/bundle_source.h"
#include "runtime/lookup/entry_rules.h"
#include "runtime/lookup/entry_source.h"

namespace kernary {

/// The entry that a call came closest to matching.
struct Nearest {
  std::string guard;  ///< Empty if the op has no entries.
  std::string origin;
  std::vector<Difference> differences;  ///< Never empty.
};

/// One op, and the search for its best entry across all sources. Safe to share between threads.
class Finder {
 public:
  /// The bundles must outlive it.
  Finder(OpDefinition op, std::span<const std::unique_ptr<Store>> bundles);
  Finder(const Finder&) = delete;
  Finder& operator=(const Finder&) = delete;
  ~Finder() = default;

  /// Only before it is shared. Of entries that rank alike, that of the earlier source wins.
  void add_source(std::unique_ptr<EntrySource> source) { sources_.push_back(std::move(source)); }

  [[nodiscard]] const OpDefinition& op() const { return op_; }
  /// In the order of the constructor's argument.
  [[nodiscard]] BundleSource& bundle_source(std::size_t index) const {
    return *bundle_sources_.at(index);
  }

  /// The winner among the entries that match, that the rules allow, and that `load` accepts. `load`
  /// is asked about winners only, with no mutex held.
  std::optional<Found> find(const Lookup& lookup, const EntryRules& rules, const Usable& load);
  Nearest nearest(const Call& call, const EntryRules& rules, Effort effort);

 private:
  OpDefinition op_;
  std::vector<std::unique_ptr<EntrySource>> sources_;
  std::vector<BundleSource*> bundle_sources_;
};

/// The lines that follow a miss's first: the nearest guard, and each difference.
std::string describe(const Nearest& nearest);

}  // namespace kernary
