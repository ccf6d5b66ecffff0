#pragma once

#include <kernary/argument.h>
#include <kernary/cache.h>
#include <kernary/export.h>
#include <kernary/op.h>
#include <kernary/stream.h>
#include <kernary/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace kernary {

/// A framework's own threads and streams, for the calls that it makes. For an empty member, the
/// cache's options apply.
struct Executor {
  ParallelFor parallel_for{};
  /// The stream for a call that names none. Default: `current_stream`.
  std::function<Stream(Device)> stream{};
  /// For workspaces on a GPU. Kernary keeps and reuses those on the CPU itself.
  Allocator allocator{};
};

class CachedLaunch;
class LaunchPlan;
class ThreadCache;
class ThreadLookup;

/// One call in three steps: prepare, allocate the new outputs, run. Every call of an `Op` goes this
/// way. Use it yourself to allocate results as your own tensors, or to release a lock while
/// waiting.
///
/// It must be a local variable of one thread, and the op and arguments must outlive it. The thread
/// may make other calls between the steps.
class KERNARY_API Invocation {
 public:
  struct Output {
    TensorMeta meta;
    std::size_t bytes;  ///< To allocate, if it is new. May be 0.
    bool is_new;
    /// Unless it is new, it is the argument at this position, or that argument's `item`.
    std::uint32_t position;
    std::int32_t item;  ///< -1 if the argument is not a list.
  };

  /// Looks among the calls that this thread remembers. Never waits.
  Invocation(const Op& op, std::span<const Argument> arguments);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation();

  /// Whether the call has a kernel. All that follows `try_prepare` below needs one.
  [[nodiscard]] bool is_ready() const { return plan_ != nullptr || is_split_; }
  /// Finds a kernel, or waits or throws as the miss policy says. Does nothing if the call is ready.
  void prepare();
  /// Likewise, but returns false where `prepare` would wait for a compiler or throw `MissError`.
  bool try_prepare();

  /// The results, and then the arguments that the op changes.
  [[nodiscard]] std::span<const Output> outputs() const;
  [[nodiscard]] std::size_t new_output_count() const;
  /// Whether the op has checks on its data, so that `run` may throw after it has written.
  [[nodiscard]] bool can_fail() const;
  /// Whether it has several launches, or enough work to share among threads.
  [[nodiscard]] bool is_long() const;

  /// One of `outputs()`: a view if it is an argument, and else allocated as the cache's options
  /// say.
  [[nodiscard]] Tensor make_tensor(const Output& output) const;
  /// `memory` has the address of each new output, in order.
  void run(std::span<void* const> memory, const Executor* executor = nullptr) const;
  /// Makes a tensor for every output, runs, and returns them.
  [[nodiscard]] std::vector<Tensor> allocate_and_run() const;

 private:
  friend class ThreadLookup;
  struct Split;

  Invocation(const Op& op, std::span<const Argument> arguments, const ThreadLookup& lookup);
  bool find_kernel(bool may_wait);
  void adopt(const CachedLaunch& cached);

  const Op& op_;
  std::span<const Argument> arguments_;
  ThreadCache& thread_cache_;
  const CachedLaunch* cached_ = nullptr;
  const LaunchPlan* plan_ = nullptr;
  Split* split_ = nullptr;  ///< Owned. Set if the call's lists span several devices.
  bool is_split_ = false;   ///< Set once all of the split's parts are ready.
  bool was_hit_ = true;
};

}  // namespace kernary
