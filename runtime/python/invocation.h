#pragma once

#include <kernary/op.h>

#include <memory>
#include <span>

#include "runtime/python/framework.h"

namespace kernary {
class Lane;
class ReadyCall;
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
  /// Looks among the calls that this thread remembers. Both arguments must outlive it.
  Invocation(const Callee& op, std::span<const Argument> arguments);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation();

  /// Whether the call has a kernel. The steps after `prepare` need that.
  [[nodiscard]] bool is_ready() const { return call_ != nullptr; }
  /// Finds a kernel, or does what the miss policy says.
  void prepare();
  /// As `prepare`, but never waits for a compile, and a miss is not thrown.
  void prepare_if_built();

  /// What the caller must allocate: each output that is not an argument, and then any workspace.
  [[nodiscard]] std::span<const TensorMeta> allocations() const { return allocations_; }
  [[nodiscard]] std::size_t output_count() const { return output_count_; }
  /// Whether `run` can throw after it has written, as on an integer division by zero.
  [[nodiscard]] bool can_fail() const { return can_fail_; }

  /// Takes the address of each allocation.
  void run(std::span<void*> memory, const Framework& framework);

 private:
  void find(bool may_wait);
  void hold(const ReadyCall& call);

  const Callee& op_;
  std::span<const Argument> arguments_;
  Lane& lane_;
  const ReadyCall* call_ = nullptr;
  bool was_hit_ = true;
  std::span<const TensorMeta> allocations_;
  std::size_t output_count_ = 0;
  bool can_fail_ = false;
  Device device_;
  std::shared_ptr<const void> memo_;
  alignas(void*) std::byte running_[sizeof(void*)];
};

}  // namespace kernary::python
