#pragma once

#include <Python.h>
#include <kernary/invocation.h>

#include <memory>
#include <string_view>

namespace kernary::python {

/// One library's tensors. Every method needs the GIL.
class Framework {
 public:
  /// An event in the library's profiler, which ends when this is destroyed.
  using ProfilerEvent = std::unique_ptr<void, std::int32_t (*)(void*)>;

  virtual ~Framework() = default;

  /// The view is good while the object lives. Throws if a kernel could not read it, or would lose
  /// its meaning.
  virtual TensorView read(PyObject* tensor, bool is_written) const = 0;
  /// Returns a new reference to a tensor with this metadata, and sets `data` to its memory.
  /// On failure it throws, or sets Python's error and returns null.
  virtual PyObject* allocate(const TensorMeta& meta, void*& data) const = 0;

  /// Whether the library's autograd would record an op that has this tensor as an argument.
  virtual bool is_tracked(PyObject* /*tensor*/) const { return false; }
  /// Is told before a kernel writes to the tensor. Throws if the library forbids that.
  virtual void note_write(PyObject* /*tensor*/) const {}
  /// Throws if the library is tracing this thread's ops, or must see a write that the call makes.
  virtual void require_unobserved(bool /*writes*/) const {}
  /// Whether integers become floats of some dtype other than f32.
  [[nodiscard]] virtual bool has_other_default_dtype() const { return false; }

  /// Null unless the library's profiler is recording this thread.
  [[nodiscard]] virtual ProfilerEvent start_event(std::string_view /*op*/) const {
    return {nullptr, nullptr};
  }

  /// Null for the cache's own threads and the default stream.
  [[nodiscard]] virtual const Executor* executor() const { return nullptr; }
};

}  // namespace kernary::python
