#pragma once

#include <functional>
#include <string_view>

#include "cache/remote/recently_seen.h"
#include "cache/remote/remote.h"
#include "cache/store/local_cache.h"
#include "runtime/lookup/entry_rules.h"
#include "runtime/lookup/entry_source.h"

namespace kernary {

/// One op's entries on the remote. A request is slow, so it is made only for a call that no other
/// source serves. What is loaded is copied to the writable cache.
class RemoteSource final : public EntrySource {
 public:
  /// All must outlive it. `log` may be empty.
  RemoteSource(Remote& remote, LocalCache& cache, const ThisMachine& machine,
               const OpDefinition& op, const std::function<void(std::string_view)>& log)
      : remote_(remote), cache_(cache), machine_(machine), op_(op), log_(log) {}

  [[nodiscard]] std::string name() const override { return remote_.name(); }
  void search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) override;
  /// None, since a remote cannot be listed.
  Candidates near(const Call& /*call*/, Effort /*effort*/) override { return {}; }
  std::optional<std::vector<const Code*>> load(const Entry& entry, CodeLoader& loader) override;
  void note_use(const Entry& entry) override;

 private:
  Remote& remote_;
  LocalCache& cache_;
  const ThisMachine& machine_;
  const OpDefinition& op_;
  const std::function<void(std::string_view)>& log_;
  RecentlySeen asked_;
};

}  // namespace kernary
