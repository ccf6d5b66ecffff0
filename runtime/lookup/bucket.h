#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/lookup/entry_source.h"

namespace kernary {

/// The entries that a bundle files under one key, indexed by what the key leaves out: the ranges of
/// symbols, and integer arguments. Immutable.
class Bucket {
 public:
  /// They must be in the order in which they win.
  explicit Bucket(Candidates candidates);

  [[nodiscard]] const Candidates& candidates() const { return candidates_; }
  /// As `EntrySource::search`.
  void search(const Call& call, const Usable& usable, std::optional<Found>& best) const;

 private:
  /// The range that a guard allows for one of its sizes: a quick way to rule it out.
  struct RangeFilter {
    std::size_t position = 0;
    std::int64_t min = Constraint::no_min;
    std::int64_t max = Constraint::no_max;
    std::size_t candidate = 0;
  };
  /// The guards that fix the same integer arguments, by a hash of their values.
  struct IntegerGroup {
    std::vector<std::string> arguments;
    std::unordered_map<std::int64_t, std::vector<RangeFilter>> filters;
  };

  static RangeFilter filter_of(const Guard& guard);

  Candidates candidates_;
  std::vector<IntegerGroup> groups_;
};

}  // namespace kernary
