// A job is cut into chunks that threads claim one at a time. The caller waits only for helpers that
// have joined the job, so one that is asleep or has lost its core delays nothing.

#include "runtime/backends/cpu/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <system_error>
#include <vector>

#include "cache/base/fork.h"
#include "cache/base/immortal.h"
#include "cache/base/start_thread.h"
#include "runtime/backends/cpu/cores.h"

namespace kernary::cpu {
namespace {

void run_on_host_threads(const ParallelFor& parallel_for, const Job& job) {
  femode_t callers{};
  ::fegetmode(&callers);
  parallel_for(job.units, job.grain, [&](std::int64_t begin, std::int64_t end) {
    if (begin >= end) return;
    femode_t own{};
    ::fegetmode(&own);
    ::fesetmode(&callers);
    job.kernel(job.operands, job.integers, begin, end);
    ::fesetmode(&own);
  });
}

/// Linux may wake a thread on its waker's core though another is idle, and leave it there for a
/// second or more. Once it has run elsewhere, it is woken there.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || ::sched_getcpu() != core || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (::sched_setaffinity(0, sizeof others, &others) == 0)
    ::sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

using namespace std::chrono_literals;

/// A word that one thread waits on. Changing it costs no system call unless that thread is asleep.
class alignas(64) Signal {
 public:
  std::atomic<std::uint32_t> word = 0;

  /// Call it after each change.
  void wake() {
    if (is_asleep_.load()) futex(FUTEX_WAKE_PRIVATE, 1);
  }

  /// Spins for as long as `spin_time()` says, and then sleeps.
  void await_change(std::uint32_t seen, auto spin_time) {
    const auto start = std::chrono::steady_clock::now();
    while (word.load(std::memory_order_acquire) == seen) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > spin_time()) return sleep(seen);
      // With more threads than cores, the one being waited for may need this core.
      if (waited > 20us) ::sched_yield();
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  }

 private:
  void sleep(std::uint32_t seen) {
    is_asleep_.store(true);
    while (word.load() == seen) futex(FUTEX_WAIT_PRIVATE, seen);
    is_asleep_.store(false, std::memory_order_relaxed);
  }

  void futex(int operation, std::uint32_t value) {
    ::syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
  }

  std::atomic<bool> is_asleep_ = false;
};

class ThreadPool {
 public:
  /// The threads that are running a call with work to share.
  alignas(64) std::atomic<std::int64_t> callers = 0;

  bool try_acquire() {
    return !is_owned_.load(std::memory_order_relaxed) &&
           !is_owned_.exchange(true, std::memory_order_acquire);
  }
  void release() { is_owned_.store(false, std::memory_order_release); }

  /// For the owner only.
  void run(const Job& job, int max_threads) {
    const std::int64_t free_cores =
        std::ssize(shares_) - (callers.load(std::memory_order_relaxed) - 1);
    const auto wanted = std::min({std::int64_t{max_threads}, free_cores, job.units / job.grain});
    start_helpers(wanted - 1);
    const std::int64_t threads = std::min(wanted, helper_count_ + 1);
    if (threads <= 1) return job.kernel(job.operands, job.integers, 0, job.units);

    divide(job, threads);
    owners_core_.store(::sched_getcpu(), std::memory_order_relaxed);
    joined_.word.store(open);
    for (std::int64_t i = 1; i < threads; ++i) {
      invitations_[i].word.fetch_add(1);
      invitations_[i].wake();
    }
    do_shares(0);
    for (std::uint32_t left = joined_.word.fetch_and(~open) & ~open; left != 0;
         left = joined_.word.load()) {
      joined_.await_change(left, [] { return 500us; });
    }
  }

 private:
  static constexpr std::uint32_t open = 1U << 31;

  /// Each thread starts on the same part every time, which its core may still have cached.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  void divide(const Job& job, std::int64_t threads) {
    constexpr std::int64_t chunks_per_share = 8;
    constexpr std::int64_t whole_vectors = 64;
    job_ = job;
    ::fegetmode(&mode_);
    threads_ = threads;
    chunk_ = ((job.units - 1) / (threads * chunks_per_share)) + 1;
    if (chunk_ > 16 * whole_vectors) chunk_ += -chunk_ & (whole_vectors - 1);
    // Even shares, whatever the rounding of chunks, so that threads seldom take each other's work.
    const std::int64_t chunks = ((job.units - 1) / chunk_) + 1;
    for (std::int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(i * chunks / threads * chunk_, std::memory_order_relaxed);
      shares_[i].end = std::min(job.units, (i + 1) * chunks / threads * chunk_);
    }
  }

  void do_shares(std::int64_t own) {
    for (std::int64_t i = 0; i < threads_ && own < threads_; ++i) {
      Share& share = shares_[(own + i) % threads_];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t begin = share.next.fetch_add(chunk_, std::memory_order_relaxed);
        if (begin >= share.end) break;
        job_.kernel(job_.operands, job_.integers, begin, std::min(begin + chunk_, share.end));
      }
    }
  }

  void start_helpers(std::int64_t count) {
    try {
      for (; helper_count_ < count; ++helper_count_) {
        start_thread([this, own = helper_count_ + 1] { help(own); }).detach();
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  bool try_join() {
    std::uint32_t state = joined_.word.load();
    while ((state & open) != 0 && !joined_.word.compare_exchange_weak(state, state + 1)) {
    }
    return (state & open) != 0;
  }

  [[noreturn]] void help(std::int64_t own) {
    // Within a call the next job is certain to come soon, unless other callers need the core.
    const auto spin_time = [this] {
      const bool is_within_a_call = callers.load(std::memory_order_relaxed) == 1;
      return is_within_a_call ? 2000us : 100us;
    };
    Signal& invitation = invitations_[own];
    for (std::uint32_t seen = 0;;) {
      invitation.await_change(seen, spin_time);
      seen = invitation.word.load();
      // The caller has just written these, and the misses can overlap that of joining.
      __builtin_prefetch(&job_);
      __builtin_prefetch(&shares_[own], 1);
      leave_core(owners_core_.load(std::memory_order_relaxed));
      if (!try_join()) continue;
      ::fesetmode(&mode_);
      do_shares(own);
      if (joined_.word.fetch_sub(1) == 1) joined_.wake();
    }
  }

  std::atomic<bool> is_owned_ = false;
  Signal joined_;  ///< `open`, plus the number of helpers at work.
  std::atomic<int> owners_core_ = -1;
  Job job_{};
  femode_t mode_{};
  std::int64_t threads_ = 0;
  std::int64_t chunk_ = 0;
  std::int64_t helper_count_ = 0;
  std::vector<Share> shares_ = std::vector<Share>(allowed_cores());
  std::vector<Signal> invitations_ = std::vector<Signal>(shares_.size());
};

void ThreadGroup::run(const Job& job) {
  if (parallel_for_) return run_on_host_threads(parallel_for_, job);
  if (pool_ == nullptr && max_threads_ > 1) {
    // Never destroyed, because its threads outlive `main`. A forked child starts its own.
    static Immortal<PerProcess<ThreadPool>> pools;
    pool_ = &*pools.value;
    ++pool_->callers;
  }
  owns_pool_ = owns_pool_ || (pool_ != nullptr && pool_->try_acquire());
  if (owns_pool_) return pool_->run(job, max_threads_);
  job.kernel(job.operands, job.integers, 0, job.units);
}

void ThreadGroup::leave() {
  if (owns_pool_) pool_->release();
  --pool_->callers;
}

}  // namespace kernary::cpu
