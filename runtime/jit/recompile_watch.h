#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "compiler/plan/plan.h"

namespace kernary {

/// Warns, once for each, of a compile-time parameter or a constant size whose many values cost a
/// compile each. Safe to share between threads.
class RecompileWatch {
 public:
  /// For a call that has to be compiled.
  void note(const Guard& call, const Plan& plan);

 private:
  void note(const std::string& op, const std::string& name, std::string value,
            std::string_view advice);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> values_;
};

}  // namespace kernary
