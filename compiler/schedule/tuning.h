#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/guard/guard.h"
#include "compiler/schedule/schedule.h"

namespace kernary {

/// The schedules that were timed as faster than the usual ones. In a graph, each fused group is a
/// call of its own.
class Tuning {
 public:
  Tuning() = default;
  /// Reads what `text` wrote. Messages give the name and the line.
  Tuning(std::string_view text, std::string name);

  /// One choice a line, as `TARGET | SCHEDULE | CALL`, sorted.
  [[nodiscard]] std::string text() const;

  /// Null if there is no choice for the call. Throws if the plan cannot have the chosen schedule.
  [[nodiscard]] const Schedule* find(const Target& target, const Guard& call,
                                     const Plan& plan) const;
  /// The target's calls that have a choice, but that `find` has not been asked for.
  [[nodiscard]] std::vector<std::string> unused(const Target& target) const;
  [[nodiscard]] const std::string& name() const { return name_; }
  void choose(const Target& target, std::string call, Schedule schedule);
  void forget(const Target& target, std::string call);

 private:
  std::map<std::pair<std::string, std::string>, Schedule> choices_;  ///< By target and call.
  mutable std::set<std::pair<std::string, std::string>> used_;
  std::string name_;
};

}  // namespace kernary
