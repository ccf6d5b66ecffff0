#include "runtime/backends/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <system_error>
#include <vector>

#include "cache/base/fork.h"
#include "cache/base/immortal.h"
#include "cache/base/start_thread.h"
#include "runtime/backends/cpu/cores.h"

namespace kernary::cpu {
namespace {

/// Spins for as long as a run of calls is likely to leave between them, then sleeps.
void await_change(const std::atomic<std::uint32_t>& word, std::uint32_t seen) {
  const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (word.load(std::memory_order_acquire) == seen) {
    if (std::chrono::steady_clock::now() > patience) return word.wait(seen);
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

class Pool {
 public:
  bool try_run(std::int64_t count, std::int64_t grain, int threads, const Work& work) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const auto wanted = std::min({std::int64_t{threads}, std::ssize(shares_), count / grain});
    start_helpers(wanted - 1);
    divide(count, std::max<std::int64_t>(std::min(wanted, helpers_ + 1), 1), work);
    inside_.store(open);
    generation_.fetch_add(1);
    generation_.notify_all();
    do_shares(0);
    // A helper that has not woken by now is shut out, and never waited for.
    for (std::uint32_t left = inside_.fetch_and(~open) & ~open; left != 0; left = inside_.load()) {
      await_change(inside_, left);
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  static constexpr std::uint32_t open = 1U << 31;

  /// Each thread starts on the same part every time, which its core may still have cached.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  void divide(std::int64_t count, std::int64_t threads, const Work& work) {
    constexpr std::int64_t chunks_per_share = 8;
    constexpr std::int64_t whole_vectors = 64;
    work_ = &work;
    threads_ = threads;
    chunk_ = ((count - 1) / (threads * chunks_per_share)) + 1;
    if (chunk_ > 16 * whole_vectors) chunk_ += -chunk_ & (whole_vectors - 1);
    for (std::int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(i * chunks_per_share * chunk_, std::memory_order_relaxed);
      shares_[i].end = std::min(count, (i + 1) * chunks_per_share * chunk_);
    }
  }

  void do_shares(std::int64_t own) {
    for (std::int64_t i = 0; i < threads_ && own < threads_; ++i) {
      Share& share = shares_[(own + i) % threads_];
      const auto claim = [&] { return share.next.fetch_add(chunk_, std::memory_order_relaxed); };
      for (std::int64_t begin = claim(); begin < share.end; begin = claim()) {
        (*work_)(begin, std::min(begin + chunk_, share.end));
      }
    }
  }

  void start_helpers(std::int64_t count) {
    try {
      for (; helpers_ < count; ++helpers_) {
        start_thread([this, own = helpers_ + 1, seen = generation_.load()] {
          help(own, seen);
        }).detach();
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  [[noreturn]] void help(std::int64_t own, std::uint32_t seen) {
    while (true) {
      await_change(generation_, seen);
      seen = generation_.load();
      std::uint32_t state = inside_.load();
      while ((state & open) != 0 && !inside_.compare_exchange_weak(state, state + 1)) {
      }
      if ((state & open) == 0) continue;
      do_shares(own);
      if ((inside_.fetch_sub(1) & open) == 0) inside_.notify_one();
    }
  }

  alignas(64) std::atomic<std::uint32_t> generation_ = 0;
  alignas(64) std::atomic<std::uint32_t> inside_ = 0;  ///< `open`, plus the helpers at work.
  std::atomic<bool> busy_ = false;
  std::int64_t helpers_ = 0;
  std::vector<Share> shares_ = std::vector<Share>(allowed_cores());
  const Work* work_ = nullptr;
  std::int64_t threads_ = 0;
  std::int64_t chunk_ = 0;
};

/// Never destroyed, because its threads outlive `main`.
Pool& pool() {
  static Immortal<PerProcess<Pool>> pools;
  return *pools.value;
}

}  // namespace

void run_on_pool(std::int64_t count, std::int64_t grain, int threads, const Work& work) {
  if (threads == 1 || !pool().try_run(count, grain, threads, work)) work(0, count);
}

}  // namespace kernary::cpu
