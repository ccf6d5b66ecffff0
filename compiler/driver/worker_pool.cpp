#include <algorithm>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include "cache/base/fork.h"
#include "cache/base/immortal.h"
#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "compiler/driver/worker.h"

namespace kernary {
namespace {

/// The workers of all the pools in this process. A worker holds tens of megabytes, so the bound is
/// on the process, however many caches and threads it has.
class WorkerRegistry {
 public:
  /// Waits for room, and counts the caller as busy until `release`. Gives one of the pool's idle
  /// workers, or null if the caller is to start one.
  std::unique_ptr<Worker> acquire(const WorkerPool* pool, std::size_t most_workers) {
    IdleList ended;  // Declared before the lock, so that they are waited for after it is gone.
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, interruption_delay, [&] { return busy_ < most_workers; })) {
      lock.unlock();
      throw_if_interrupted();
      lock.lock();
    }
    ++busy_;
    ended = remove_idle([](const IdleWorker& each) { return !each.worker->is_usable(); });
    // The most recently used, so that the rest can retire.
    if (const auto own = std::ranges::find(idle_, pool, &IdleWorker::pool); own != idle_.end()) {
      ended.splice(ended.end(), idle_, own);
      return std::move(own->worker);
    }
    if (!idle_.empty() && busy_ + idle_.size() > most_workers) {
      ended.splice(ended.end(), idle_, std::prev(idle_.end()));
    }
    return nullptr;
  }

  /// `worker` is null if it has failed.
  void release(const WorkerPool* pool, std::unique_ptr<Worker> worker) {
    const std::scoped_lock lock(mutex_);
    --busy_;
    changed_.notify_all();
    if (!worker || !start_reaper()) return;
    idle_.push_front({pool, std::move(worker), Clock::now() + worker_idle_limit});
  }

  void end_workers_of(const WorkerPool* pool) {
    IdleList ended;
    const std::scoped_lock lock(mutex_);
    ended = remove_idle([&](const IdleWorker& each) { return each.pool == pool; });
    changed_.notify_all();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct IdleWorker {
    const WorkerPool* pool;
    std::unique_ptr<Worker> worker;
    Clock::time_point retires_at;
  };
  using IdleList = std::list<IdleWorker>;

  template <class Predicate>
  IdleList remove_idle(Predicate matches) {
    IdleList removed;
    for (auto next = idle_.begin(); next != idle_.end();) {
      if (const auto each = next++; matches(*each)) removed.splice(removed.end(), idle_, each);
    }
    return removed;
  }

  /// False if there is no thread to be had. Then no worker is kept.
  bool start_reaper() {
    try {
      if (!has_reaper_) start_thread([this] { reap(); }).detach();
      has_reaper_ = true;
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  /// Runs for as long as any worker is idle.
  void reap() {
    std::unique_lock lock(mutex_);
    while (!idle_.empty()) {
      changed_.wait_until(lock, Clock::time_point(idle_.back().retires_at));
      IdleList ended =
          remove_idle([](const IdleWorker& each) { return each.retires_at <= Clock::now(); });
      lock.unlock();
      ended.clear();
      lock.lock();
    }
    has_reaper_ = false;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t busy_ = 0;
  IdleList idle_;  ///< The most recently used first.
  bool has_reaper_ = false;
};

WorkerRegistry& worker_registry() {
  static Immortal<PerProcess<WorkerRegistry>> registry;
  return *registry.value;
}

}  // namespace

WorkerPool::~WorkerPool() {
  if (has_asked_) worker_registry().end_workers_of(this);
}

protocol::Message WorkerPool::ask(const protocol::Message& request) {
  const std::chrono::seconds limit = compile_time_limit();
  WorkerRegistry& registry = worker_registry();
  has_asked_ = true;
  const ForkWindow window;
  std::unique_ptr<Worker> worker = registry.acquire(this, most_workers_);
  try {
    if (!worker) {
      const ForkShield shield;  // A child must not inherit the worker's end of the socket.
      worker = std::make_unique<Worker>(command_);
    }
    protocol::Message reply = worker->ask(request, limit);
    registry.release(this, std::move(worker));
    return reply;
  } catch (...) {
    worker.reset();
    registry.release(this, nullptr);
    throw;
  }
}

}  // namespace kernary
