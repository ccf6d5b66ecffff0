#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/codegen/program.h"
#include "tools/cli/manifest.h"
#include "tools/cli/ops_by_name.h"

namespace kernary::cli {

/// A bundle before anything is compiled. It follows from the manifest alone.
struct BundlePlan {
  struct Job {
    Program program;
    std::vector<const Manifest::Item*> wanted_by;
  };
  struct PendingEntry {
    Entry entry;          ///< Without its target, compiler and artifact, if it has a program.
    std::string program;  ///< The digest. Empty on the meta device.
  };

  std::map<std::string, Job> jobs;  ///< By program digest.
  std::vector<PendingEntry> entries;
};

/// Adds each call that cannot be served to `problems`, and plans the rest.
BundlePlan plan_bundle(const Manifest& manifest, OpsByName& ops, Problems& problems);

}  // namespace kernary::cli
