#pragma once

#include <Python.h>
#include <kernary/cache.h>

namespace kernary {
class Host;
}  // namespace kernary

namespace kernary::python {

/// One library's tensors. Methods that take or give a Python object need the GIL.
class KERNARY_API Framework {
 public:
  virtual ~Framework() = default;

  /// The view is good while the object lives. Throws if a kernel could not read it.
  virtual TensorView read(PyObject* tensor, bool is_written) const = 0;
  /// Returns a new reference to a tensor with this metadata, and sets `data` to its memory.
  /// On failure it throws, or sets Python's error and returns null.
  virtual PyObject* allocate(const TensorMeta& meta, void*& data) const = 0;

  /// Whether the library's autograd would record an op that has this tensor as an argument.
  virtual bool is_tracked(PyObject* /*tensor*/) const { return false; }
  /// Is told before a kernel writes to the tensor. Throws if the library forbids that.
  virtual void note_write(PyObject* /*tensor*/) const {}

  [[nodiscard]] virtual Stream stream(Device device) const { return Stream(device); }
  /// Whose threads run a kernel. Null for the cache's own.
  [[nodiscard]] virtual const Host* host() const { return nullptr; }
};

/// What the adapter needs of PyTorch's beyond that. Neither needs the GIL.
class KERNARY_API TorchFramework : public Framework {
 public:
  /// Gives a large `at::TensorBase` that was just allocated on the CPU a block of the pool.
  virtual void move_to_pool(const void* fresh) const = 0;

  /// Reads PyTorch's text for a tensor's keys. Throws if a kernel could not read such a tensor.
  static DispatchKeySet readable_keys(std::string_view text);
};

/// Sets Python's error to the one that stands for a C++ exception. Needs the GIL.
KERNARY_API void set_python_error(const std::exception& error);

}  // namespace kernary::python
