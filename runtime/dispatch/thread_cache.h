#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/dispatch/arguments.h"
#include "runtime/dispatch/launch_plan.h"
#include "runtime/dispatch/recent_misses.h"

namespace kernary {

/// A plan, with the arguments that it serves. Its one thread counts references to it, since a
/// host's allocator may make calls that evict a plan which is about to run.
class CachedLaunch {
 public:
  CachedLaunch(std::uint64_t op_id, Arguments::Key for_key, LaunchPlan made)
      : op(op_id), key(std::move(for_key)), plan(std::move(made)) {}

  void retain() const { ++references_; }
  void release() const {
    if (--references_ == 0) [[unlikely]] {
      destroy();
    }
  }
  [[nodiscard]] std::size_t bytes() const;

  const std::uint64_t op;
  const Arguments::Key key;
  const LaunchPlan plan;

 private:
  [[gnu::noinline]] void destroy() const;

  mutable std::size_t references_ = 1;
};

/// The calls that one thread has made lately, ready to run again. Only that thread touches it, so a
/// hit needs no lock and no shared write.
class alignas(64) ThreadCache {
 public:
  static constexpr std::size_t max_calls = 8192;
  /// A call of more than this is large: a graph, or one with long lists.
  static constexpr std::size_t small_call_bytes = 4096;
  /// For the large calls together, unless there are fewer than `min_large_calls`.
  static constexpr std::size_t max_large_bytes = std::size_t{4} << 20;
  static constexpr std::size_t min_large_calls = 16;

  /// Null if the call is not remembered. Retain the result before making another call.
  [[gnu::always_inline]] const CachedLaunch* find(std::uint64_t op, Arguments arguments) {
    const CachedLaunch* last = last_hits_[op % last_hits_.size()];
    if (last != nullptr && last->op == op && arguments.fit(last->key)) return last;
    return probe(op, arguments);
  }

  /// `pinned` is as `Arguments::pinned_numbers` gives it. May evict other calls.
  const CachedLaunch& remember(std::uint64_t op, Arguments arguments, std::uint64_t pinned,
                               LaunchPlan plan);

  RecentMisses& misses() { return misses_; }

  void count_hit() { hits_.store(hits() + 1, std::memory_order_relaxed); }
  /// Any thread may ask.
  [[nodiscard]] std::uint64_t hits() const { return hits_.load(std::memory_order_relaxed); }

 private:
  struct Release {
    void operator()(const CachedLaunch* cached) const { cached->release(); }
  };
  struct Slot {
    std::uint64_t hash = 0;
    std::unique_ptr<const CachedLaunch, Release> cached;
    bool was_used = false;  ///< Since the clock hand last passed.
    bool is_large = false;
  };

  const CachedLaunch* probe(std::uint64_t op, Arguments arguments);
  Slot& slot(std::uint64_t hash, std::size_t step);
  void place(Slot filled);
  void evict(Slot& victim);
  void make_room_for_large(std::size_t bytes);

  std::atomic<std::uint64_t> hits_ = 0;
  std::array<const CachedLaunch*, 64> last_hits_{};
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::vector<std::uint64_t> pinned_sets_;  ///< Each that a call has had. There are few.
  std::size_t filled_ = 0;
  std::size_t large_calls_ = 0;
  std::size_t large_bytes_ = 0;
  std::size_t hand_ = 0;
  RecentMisses misses_;
};

}  // namespace kernary
