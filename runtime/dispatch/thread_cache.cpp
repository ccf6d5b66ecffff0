#include "runtime/dispatch/thread_cache.h"

#include <algorithm>

#include "cache/base/fork.h"

namespace kernary {
namespace {

/// A call is within this many slots of where its hash points. If all are taken, one gives way.
constexpr std::size_t window = 16;

}  // namespace

std::size_t CachedLaunch::bytes() const {
  return sizeof *this + (key.capacity() * sizeof key[0]) + plan.heap_bytes();
}

void CachedLaunch::destroy() const { std::default_delete<const CachedLaunch>()(this); }

ThreadCache::Slot& ThreadCache::slot(std::uint64_t hash, std::size_t step) {
  return slots_[((hash >> 32) + step) & (slots_.size() - 1)];
}

const CachedLaunch* ThreadCache::probe(std::uint64_t op, Arguments arguments) {
  for (const std::uint64_t pinned : pinned_sets_) {
    const std::uint64_t hash = arguments.hash(op, pinned);
    // An empty slot does not end the search, because eviction leaves gaps.
    for (std::size_t step = 0; step < window; ++step) {
      auto& [stored_hash, cached, was_used, is_large] = slot(hash, step);
      if (stored_hash == hash && cached && cached->op == op && arguments.fit(cached->key)) {
        was_used = true;
        last_hits_[op % last_hits_.size()] = cached.get();
        return cached.get();
      }
    }
  }
  return nullptr;
}

const CachedLaunch& ThreadCache::remember(std::uint64_t op, Arguments arguments,
                                          std::uint64_t pinned, LaunchPlan plan) {
  Slot fresh{arguments.hash(op, pinned), {}};
  fresh.cached.reset(
      std::make_unique<CachedLaunch>(op, arguments.key(pinned), std::move(plan)).release());
  const CachedLaunch& cached = *fresh.cached;
  const ForkShield shield;  // A child destroys the caches of threads that it does not have.
  if (std::ranges::count(pinned_sets_, pinned) == 0) pinned_sets_.push_back(pinned);
  const std::size_t bytes = cached.bytes();
  // A long call loses little by being worked out again, so a model's many shapes need not pile up.
  fresh.is_large = bytes > small_call_bytes || cached.plan.is_long();
  if (fresh.is_large) make_room_for_large(bytes);
  if (4 * filled_ >= slots_.size() && slots_.size() < max_calls) {
    for (Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.cached) place(std::move(old));
    }
  }
  place(std::move(fresh));
  ++filled_;
  last_hits_[op % last_hits_.size()] = &cached;
  return cached;
}

void ThreadCache::place(Slot filled) {
  for (std::size_t step = 0; step < window; ++step) {
    if (Slot& candidate = slot(filled.hash, step); !candidate.cached) {
      candidate = std::move(filled);
      return;
    }
  }
  Slot& victim = slot(filled.hash, hand_++ % window);
  evict(victim);
  victim = std::move(filled);
}

void ThreadCache::evict(Slot& victim) {
  const CachedLaunch*& last = last_hits_[victim.cached->op % last_hits_.size()];
  if (last == victim.cached.get()) last = nullptr;
  --filled_;
  if (victim.is_large) {
    --large_calls_;
    large_bytes_ -= victim.cached->bytes();
  }
  victim = {};
}

// The clock algorithm: a call that was used since the hand last passed is spared once.
void ThreadCache::make_room_for_large(std::size_t bytes) {
  while (large_bytes_ + bytes > max_large_bytes && large_calls_ >= min_large_calls) {
    Slot& next = slots_[hand_++ & (slots_.size() - 1)];
    if (next.is_large && !std::exchange(next.was_used, false)) evict(next);
  }
  ++large_calls_;
  large_bytes_ += bytes;
}

}  // namespace kernary
