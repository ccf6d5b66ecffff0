#pragma once

#include <chrono>
#include <mutex>
#include <set>
#include <string>

#include "cache/base/fork.h"

namespace kernary {

/// Remembers keys for up to a second, to spare a server the same question. Safe to share.
class RecentlySeen {
 public:
  /// Whether the key is remembered. If it was not, it is now.
  bool contains_else_add(const std::string& key) {
    const ForkShield shield;
    const std::scoped_lock lock(mutex_);
    if (const auto now = std::chrono::steady_clock::now(); now > forgets_at_) {
      keys_.clear();
      forgets_at_ = now + std::chrono::seconds(1);
    }
    return !keys_.insert(key).second;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> keys_;
  std::chrono::steady_clock::time_point forgets_at_;
};

}  // namespace kernary
