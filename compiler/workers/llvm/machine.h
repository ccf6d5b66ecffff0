#pragma once

#include <string>
#include <vector>

namespace kernary::worker {

/// A Kernary target in LLVM's terms.
struct Machine {
  std::string name;
  std::string triple;
  std::string cpu;
  std::string features;
  /// What Clang needs beyond those three.
  std::vector<std::string> options;

  /// Throws if the name is not that of a CPU target.
  static Machine named(const std::string& name);
};

}  // namespace kernary::worker
