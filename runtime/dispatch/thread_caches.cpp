#include "runtime/dispatch/thread_caches.h"

#include <pthread.h>

#include <deque>
#include <mutex>
#include <vector>

#include "cache/base/fork.h"

namespace kernary {

struct ThreadCaches::Pool {
  std::mutex mutex;
  std::deque<ThreadCache> all;
  std::vector<ThreadCache*> idle;
};

/// The caches that one thread holds, which it gives back when it ends.
class ThreadCaches::Leases {
 public:
  /// Under a pthread key, because a thread_local would be destroyed before static destructors that
  /// may still make calls.
  static Leases& of_this_thread() {
    static const pthread_key_t key = [] {
      pthread_key_t created{};
      ::pthread_key_create(&created, [](void* leases) {
        std::unique_ptr<Leases>(static_cast<Leases*>(leases))->give_back();
      });
      return created;
    }();
    if (::pthread_getspecific(key) == nullptr) {
      ::pthread_setspecific(key, std::make_unique<Leases>().release());
    }
    return *static_cast<Leases*>(::pthread_getspecific(key));
  }

  ThreadCache& cache_in(std::uint64_t owner, const std::shared_ptr<Pool>& pool) {
    for (const Lease& lease : held_) {
      if (lease.owner == owner) return *lease.cache;
    }
    std::erase_if(held_, [](const Lease& lease) { return lease.pool.expired(); });
    const std::scoped_lock lock(pool->mutex);
    if (pool->idle.empty()) pool->idle.push_back(&pool->all.emplace_back());
    held_.push_back({owner, pool->idle.back(), pool});
    pool->idle.pop_back();
    return *held_.back().cache;
  }

 private:
  struct Lease {
    std::uint64_t owner;
    ThreadCache* cache;
    std::weak_ptr<Pool> pool;
  };

  void give_back() {
    const ForkShield shield;
    last_used = {};
    for (const Lease& lease : held_) {
      if (const std::shared_ptr<Pool> pool = lease.pool.lock()) {
        const std::scoped_lock lock(pool->mutex);
        pool->idle.push_back(lease.cache);
      }
    }
  }

  std::vector<Lease> held_;
};

ThreadCaches::ThreadCaches() : pool_(std::make_shared<Pool>()) {
  static std::atomic<std::uint64_t> next_id = 1;
  id_ = next_id++;
}

ThreadCache& ThreadCaches::look_up() {
  const ForkShield shield;
  last_used = {id_, &Leases::of_this_thread().cache_in(id_, pool_)};
  return *last_used.cache;
}

std::uint64_t ThreadCaches::hits() const {
  const ForkShield shield;
  const std::scoped_lock lock(pool_->mutex);
  std::uint64_t total = 0;
  for (const ThreadCache& cache : pool_->all) total += cache.hits();
  return total;
}

}  // namespace kernary
