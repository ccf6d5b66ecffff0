#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/launch_plan.h"

namespace kernary {

/// The calls that one thread has made lately, ready to run again. Only that thread touches it, so a
/// hit needs no lock and no shared write. Its size is bounded.
class alignas(64) ThreadCache {
 public:
  struct CachedLaunch {
    std::uint64_t op;
    std::uint64_t pinned;
    Arguments::Key key;
    LaunchPlan call;
  };

  /// Marks the lane as in use while a call runs. A host's allocator or parallel-for can call back
  /// in on this thread, and must not push out the cached that is running.
  class Running {
   public:
    explicit Running(ThreadCache& lane) : lane_(lane) { ++lane_.depth_; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { --lane_.depth_; }

   private:
    ThreadCache& lane_;
  };

  [[gnu::always_inline]] const LaunchPlan* find(std::uint64_t op, Arguments arguments) {
    const CachedLaunch* last = last_hits_[op % last_hits_.size()];
    if (last != nullptr && last->op == op && arguments.fit(last->key)) return &last->call;
    return probe(op, arguments);
  }

  /// Takes the cached, unless a call is running.
  void remember(Arguments arguments, std::unique_ptr<const CachedLaunch>& cached);

  void count_hit() { hits_.store(hits() + 1, std::memory_order_relaxed); }
  /// Any thread may ask.
  [[nodiscard]] std::uint64_t hits() const { return hits_.load(std::memory_order_relaxed); }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    std::unique_ptr<const CachedLaunch> cached;
  };

  const LaunchPlan* probe(std::uint64_t op, Arguments arguments);
  Slot& slot(std::uint64_t hash, std::size_t step);
  void place(Slot filled);

  std::atomic<std::uint64_t> hits_ = 0;
  int depth_ = 0;
  std::array<const CachedLaunch*, 64> last_hits_{};
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::vector<std::uint64_t> pinned_sets_;  ///< Each that a cached has had. There are few.
  std::size_t filled_ = 0;
  std::size_t evictions_ = 0;
};

}  // namespace kernary
