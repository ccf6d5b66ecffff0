#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "cache/guard/guard.h"
#include "cache/store/store.h"
#include "runtime/lookup/entry_source.h"

namespace kernary {

/// The sizes, strides and integers that a guard takes, in the order of its arguments.
class ShapeRanges {
 public:
  struct Distance {
    double sizes = 0;
    double strides = 0;
    double integers = 0;
    friend auto operator<=>(const Distance&, const Distance&) = default;
  };

  explicit ShapeRanges(const Guard& guard);

  /// How far a call's values are from any that the guard takes.
  [[nodiscard]] Distance distance_to(const ShapeRanges& call) const;

 private:
  struct Range {
    std::int64_t min = Constraint::no_min;
    std::int64_t max = Constraint::no_max;
  };

  void add_integers(const Value& value);

  std::vector<Range> sizes_;
  std::vector<Range> strides_;
  std::vector<Range> integers_;
};

/// Picks the few of an op's entries in one store that are worth comparing with a call in full.
/// For one thread at a time.
class NearbyEntries {
 public:
  /// A glance reads a handful of rows. A thorough search considers every guard, of which it keeps
  /// the shapes in memory, so that each is read once.
  std::vector<Entry> find(Store& store, const Call& call, Effort effort);

 private:
  struct Row {
    std::int64_t id;
    ShapeRanges shape;
  };

  void read_new_rows(Store& store, const std::string& op);
  [[nodiscard]] std::vector<std::int64_t> nearest_rows(const Call& call) const;

  std::map<std::int64_t, std::vector<Row>> rows_by_signature_;
  std::int64_t last_id_ = 0;
};

}  // namespace kernary
