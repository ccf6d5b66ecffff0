#pragma once

#include <cstdint>
#include <memory>

#include "runtime/dispatch/thread_cache.h"

namespace kernary {

/// A `ThreadCache` for each thread that uses one engine. When a thread ends, the next takes it
/// over.
class ThreadCaches {
 public:
  ThreadCaches();

  ThreadCache& mine() { return last_used.owner == id_ ? *last_used.cache : look_up(); }

  [[nodiscard]] std::uint64_t hits() const;

 private:
  struct Pool;
  class Leases;
  struct LastUsed {
    std::uint64_t owner;
    ThreadCache* cache;
  };

  ThreadCache& look_up();

  // Initial-exec makes this one load, where a shared library would otherwise call the loader.
  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit LastUsed last_used{};

  std::uint64_t id_;  ///< Never reused, unlike an address.
  std::shared_ptr<Pool> pool_;
};

}  // namespace kernary
