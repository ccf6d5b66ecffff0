#pragma once

#include <kernary/op.h>

#include <memory>
#include <span>

#include "runtime/python/interop/framework.h"
#include "runtime/python/module/arena.h"

namespace kernary {
class ThreadCache;
struct FirstCall;
}  // namespace kernary

namespace kernary::python {

/// An op of one cache.
struct Callee {
  std::shared_ptr<Engine> engine;
  OpSlot* slot;
};

/// One call in steps, so that the caller can allocate the outputs in its own way, and can give up
/// its lock for the slow steps. A local variable of one thread. No step needs the GIL.
class KERNARY_API Invocation {
 public:
  /// Memory that the caller must provide, by setting `data`.
  struct Need {
    const TensorMeta& meta;
    void*& data;
  };

  /// Looks among the calls that this thread remembers. All three must outlive it.
  Invocation(const Callee& op, std::span<const Argument> arguments, Arena& arena);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation();

  /// Whether the call has a kernel. The steps after `prepare` need that.
  [[nodiscard]] bool is_ready() const { return held_ != nullptr; }
  /// Finds a kernel, or does what the miss policy says. If it may not wait, a miss is not thrown.
  void prepare(bool may_wait);

  /// Each output that is not an argument, and then any workspace.
  [[nodiscard]] std::span<const Need> needs() const { return needs_; }
  [[nodiscard]] std::size_t output_count() const { return output_count_; }
  /// Whether `run` can throw after it has written, as on an integer division by zero.
  [[nodiscard]] bool can_fail() const;

  void run(const Framework& framework);

 private:
  struct Held;
  void hold(ThreadCache& lane, FirstCall found);

  const Callee& op_;
  std::span<const Argument> arguments_;
  Arena& arena_;
  Held* held_ = nullptr;
  std::span<Need> needs_;
  void** memory_ = nullptr;
  std::size_t output_count_ = 0;
};

}  // namespace kernary::python
