#pragma once

#include <cstddef>
#include <string_view>

#include "tools/cli/bundle_plan.h"

namespace kernary::cli {

/// One of several parts of a build, which share no artifact and merge to the whole.
class Shard {
 public:
  /// "I/N", with I from 1.
  explicit Shard(std::string_view text);

  /// Drops the other parts' jobs and entries.
  void narrow(BundlePlan& plan) const;

 private:
  std::size_t number_ = 0;
  std::size_t count_ = 0;
};

}  // namespace kernary::cli
