#include "runtime/hit/lane.h"

#include <algorithm>

#include "cache/support/fork.h"

namespace kernary {
namespace {

/// A memo is within this many slots of where its hash points. If all are taken, one gives way.
constexpr std::size_t window = 16;
constexpr std::size_t most_slots = 8192;

}  // namespace

Lane::Slot& Lane::slot(std::uint64_t hash, std::size_t step) {
  return slots_[((hash >> 32) + step) & (slots_.size() - 1)];
}

const ReadyCall* Lane::probe(std::uint64_t op, Arguments arguments) {
  for (const std::uint64_t pinned : pinned_sets_) {
    const std::uint64_t hash = arguments.hash(op, pinned);
    for (std::size_t step = 0; step < window; ++step) {
      const auto& [stored_hash, memo] = slot(hash, step);
      if (!memo) break;
      if (stored_hash == hash && memo->op == op && arguments.fit(memo->key)) {
        last_hits_[op % last_hits_.size()] = memo.get();
        return &memo->call;
      }
    }
  }
  return nullptr;
}

void Lane::remember(Arguments arguments, std::unique_ptr<const Memo>& memo) {
  if (depth_ != 0) return;
  const ForkShield shield;  // A child destroys the lanes of threads that it does not have.
  if (4 * filled_ >= slots_.size() && slots_.size() < most_slots) {
    filled_ = 0;
    for (Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.memo) place(std::move(old));
    }
  }
  const std::uint64_t op = memo->op;
  last_hits_[op % last_hits_.size()] = memo.get();
  if (std::ranges::count(pinned_sets_, memo->pinned) == 0) pinned_sets_.push_back(memo->pinned);
  const std::uint64_t hash = arguments.hash(op, memo->pinned);
  place({hash, std::move(memo)});
}

void Lane::place(Slot filled) {
  for (std::size_t step = 0; step < window; ++step) {
    if (Slot& candidate = slot(filled.hash, step); !candidate.memo) {
      candidate = std::move(filled);
      ++filled_;
      return;
    }
  }
  Slot& victim = slot(filled.hash, evictions_++ % window);
  const Memo*& last = last_hits_[victim.memo->op % last_hits_.size()];
  if (last == victim.memo.get()) last = nullptr;
  victim = std::move(filled);
}

}  // namespace kernary
