#pragma once

#include "cache/remote/recently_seen.h"
#include "cache/remote/remote.h"
#include "runtime/lookup/bundle_index.h"
#include "runtime/lookup/entry_rules.h"

namespace kernary {

/// Finds a remote's entries for the calls that nothing on this machine serves. Safe to share.
class RemoteSearch {
 public:
  /// The machine must outlive it, and so must the remote, which may be null.
  RemoteSearch(Remote* remote, const ThisMachine& machine) : remote_(remote), machine_(machine) {}

  /// The best that matches, that this machine can run, and that `usable` accepts. A caller that
  /// `polls` is told of a new entry up to a second late, and is spared a request for each call.
  std::optional<Found> find(const OpDefinition& op, const Schema& schema, const Call& call,
                            const Usable& usable, bool polls);

 private:
  Remote* remote_;
  const ThisMachine& machine_;
  RecentlySeen asked_;
};

}  // namespace kernary
