#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "compiler/frontend/catalog.h"
#include "runtime/lookup/finder.h"

namespace kernary {

/// Asks whether bundles hold what calls need, for every target in them and not just this machine.
/// Needs no tensor data, compiler or GPU, and runs nothing. For one thread at a time.
class Coverage {
 public:
  /// A target for which a call has no entry.
  struct Gap {
    std::string target;  ///< Empty if the bundles have no target for the call's device.
    Nearest nearest;
  };
  struct Verdict {
    std::string call;  ///< Canonical.
    std::vector<Gap> gaps;
  };

  /// With `kernels`, entries that were built from other sources than those cover nothing.
  Coverage(std::span<const std::filesystem::path> bundles,
           std::span<const std::filesystem::path> kernels);

  /// Throws if the call is not valid. A call to an op that nothing here knows is not covered.
  Verdict check(Guard given);

  /// The guards that no checked call has used, sorted.
  [[nodiscard]] std::vector<std::string> unused() const;

 private:
  bool has_code(const Candidate& candidate);

  std::vector<std::unique_ptr<Store>> bundles_;
  Catalog catalog_;
  std::map<DeviceType, std::vector<std::string>> targets_;
  std::map<std::string, Finder> finders_;
  std::map<std::pair<const Store*, std::string>, bool> artifact_is_sound_;
  std::set<std::string> used_;
};

/// "CALL is not covered for TARGET", with the nearest guard and each difference.
std::string describe(const Coverage::Verdict& verdict);

}  // namespace kernary
