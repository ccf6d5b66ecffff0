#pragma once

#include <kernary/bundle.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/store/records.h"
#include "compiler/codegen/program.h"
#include "runtime/bundle/manifest.h"
#include "runtime/bundle/ops_by_name.h"

namespace kernary {

/// A bundle before anything is compiled. It follows from the manifest and its tuning alone.
struct BundlePlan {
  struct Job {
    Program program;
    std::vector<const Manifest::Item*> wanted_by;
  };
  struct PendingEntry {
    Entry entry;                        ///< Without its target, compiler and artifacts.
    std::vector<std::string> programs;  ///< Their digests. Empty on the meta device.
    std::shared_ptr<const PackedWeights> weights;
  };

  std::map<std::string, Job> jobs;  ///< By program digest.
  std::vector<PendingEntry> entries;
};

/// Adds each call that cannot be served to `problems`, and plans the rest. The manifest must name
/// its targets, and must outlive the plan.
BundlePlan plan_bundle(const Manifest& manifest, OpsByName& ops, Problems& problems);

/// Drops the jobs and entries of the other shards. Returns nothing for the shard 1/1.
std::optional<ShardRecord> keep_shard(BundlePlan& plan, Shard shard);

}  // namespace kernary
