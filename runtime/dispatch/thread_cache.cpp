#include "runtime/dispatch/thread_cache.h"

#include <algorithm>

#include "cache/base/fork.h"

namespace kernary {
namespace {

/// A cached is within this many slots of where its hash points. If all are taken, one gives way.
constexpr std::size_t window = 16;
constexpr std::size_t most_slots = 8192;

}  // namespace

ThreadCache::Slot& ThreadCache::slot(std::uint64_t hash, std::size_t step) {
  return slots_[((hash >> 32) + step) & (slots_.size() - 1)];
}

const LaunchPlan* ThreadCache::probe(std::uint64_t op, Arguments arguments) {
  for (const std::uint64_t pinned : pinned_sets_) {
    const std::uint64_t hash = arguments.hash(op, pinned);
    for (std::size_t step = 0; step < window; ++step) {
      const auto& [stored_hash, cached] = slot(hash, step);
      if (!cached) break;
      if (stored_hash == hash && cached->op == op && arguments.fit(cached->key)) {
        last_hits_[op % last_hits_.size()] = cached.get();
        return &cached->call;
      }
    }
  }
  return nullptr;
}

void ThreadCache::remember(Arguments arguments, std::unique_ptr<const CachedLaunch>& cached) {
  if (depth_ != 0) return;
  const ForkShield shield;  // A child destroys the lanes of threads that it does not have.
  if (4 * filled_ >= slots_.size() && slots_.size() < most_slots) {
    filled_ = 0;
    for (Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.cached) place(std::move(old));
    }
  }
  const std::uint64_t op = cached->op;
  last_hits_[op % last_hits_.size()] = cached.get();
  if (std::ranges::count(pinned_sets_, cached->pinned) == 0) pinned_sets_.push_back(cached->pinned);
  const std::uint64_t hash = arguments.hash(op, cached->pinned);
  place({hash, std::move(cached)});
}

void ThreadCache::place(Slot filled) {
  for (std::size_t step = 0; step < window; ++step) {
    if (Slot& candidate = slot(filled.hash, step); !candidate.cached) {
      candidate = std::move(filled);
      ++filled_;
      return;
    }
  }
  Slot& victim = slot(filled.hash, evictions_++ % window);
  const CachedLaunch*& last = last_hits_[victim.cached->op % last_hits_.size()];
  if (last == victim.cached.get()) last = nullptr;
  victim = std::move(filled);
}

}  // namespace kernary
