#pragma once

#include <kernary/cache.h>

#include <cstdint>

#include "cache/recipe/kernel_abi.h"

namespace kernary::cpu {

/// One launch of a kernel. A range of fewer than `grain` units is not worth a thread.
struct Job {
  KernaryKernel kernel;
  const KernaryOperand* operands;
  const std::int64_t* integers;
  std::int64_t units;
  std::int64_t grain;
};

class ThreadPool;

/// The threads of one call, for the life of a local variable: the host's `parallel_for` if it has
/// one, and otherwise the caller and the process's pool. All work in the caller's floating-point
/// mode.
///
/// The pool's threads stay with the call from one launch to the next. While another call has them,
/// this one does its own work, and the other leaves it a core. The pool is our own because
/// pthreadpool's symbols clash with PyTorch's copy, and neither OpenMP nor TBB survives a fork.
class ThreadGroup {
 public:
  ThreadGroup(const ParallelFor& parallel_for, int max_threads)
      : parallel_for_(parallel_for), max_threads_(max_threads) {}
  ThreadGroup(const ThreadGroup&) = delete;
  ThreadGroup& operator=(const ThreadGroup&) = delete;
  ~ThreadGroup() {
    if (pool_ != nullptr) leave();
  }

  /// Returns when the whole job is done.
  void run(const Job& job);

 private:
  void leave();

  const ParallelFor& parallel_for_;
  int max_threads_;
  ThreadPool* pool_ = nullptr;  ///< Set once this call is counted among the pool's callers.
  bool owns_pool_ = false;
};

}  // namespace kernary::cpu
