#pragma once

#include <cstdint>
#include <memory>

#include "runtime/hit/lane.h"

namespace kernary {

/// A lane for each thread that uses one cache. When a thread ends, the next takes its lane over.
class Lanes {
 public:
  Lanes();

  Lane& mine() { return last_used.owner == id_ ? *last_used.lane : look_up(); }

  [[nodiscard]] std::uint64_t hits() const;

 private:
  struct Pool;
  class Leases;
  struct LastUsed {
    std::uint64_t owner;
    Lane* lane;
  };

  Lane& look_up();

  // Initial-exec makes this one load, where a shared library would otherwise call the loader.
  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit LastUsed last_used{};

  std::uint64_t id_;  ///< Never reused, unlike an address.
  std::shared_ptr<Pool> pool_;
};

}  // namespace kernary
