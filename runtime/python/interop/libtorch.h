#pragma once

#include <Python.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "cache/types/dtypes.h"

namespace kernary::python {

/// The PyTorch that the program has imported, reached with none of its headers.
///
/// Most of this is its stable C interface. That has no dispatch keys, and asking through Python
/// costs five calls' time. So the constructor finds where a sample tensor keeps them, and checks
/// that against what Python reports. Nothing in PyTorch's objects is ever written directly.
class Libtorch {
 public:
  /// An `at::Tensor`, which is one pointer.
  struct Tensor {
    char* implementation;
  };
  using Status = std::int32_t;
  using RangeFunction = void(std::int64_t begin, std::int64_t end, void* context);

  /// Throws if this PyTorch lacks a function, or lays a tensor out in another way. Needs the GIL.
  Libtorch();

  [[nodiscard]] const Tensor* tensor_in(PyObject* object) const {
    return reinterpret_cast<const Tensor*>(reinterpret_cast<char*>(object) + tensor_offset_);
  }
  /// In PyTorch's own bits.
  [[nodiscard]] std::uint64_t keys_of(const Tensor* tensor) const;
  /// False if no tracer, mode or transform is active on this thread.
  [[nodiscard]] bool may_have_observers() const;

  PyTypeObject* tensor_type = nullptr;
  PyTypeObject* parameter_type = nullptr;
  std::array<std::int32_t, dtype_table.size()> dtypes{};  ///< PyTorch's number for each `DType`.
  std::array<std::int32_t, 3> devices{};                  ///< And for each `DeviceType`.

  Status (*get_dtype)(const Tensor*, std::int32_t*) = nullptr;
  Status (*get_device_index)(const Tensor*, std::int32_t*) = nullptr;
  Status (*get_dim)(const Tensor*, std::int64_t*) = nullptr;
  Status (*get_sizes)(const Tensor*, const std::int64_t**) = nullptr;
  Status (*get_strides)(const Tensor*, const std::int64_t**) = nullptr;
  Status (*get_storage_size)(const Tensor*, std::int64_t*) = nullptr;
  Status (*get_const_data)(const Tensor*, void**) = nullptr;
  /// Ends any copy-on-write sharing.
  Status (*get_mutable_data)(const Tensor*, void**) = nullptr;
  Status (*empty_strided)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                          std::int32_t dtype, std::int32_t device, std::int32_t index,
                          Tensor** made) = nullptr;
  Status (*destroy)(Tensor*) = nullptr;
  Status (*parallel_for)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                         RangeFunction* work, void* context) = nullptr;
  Status (*start_event)(const char* name, void* named, const void* inputs, std::uint64_t count,
                        void** event) = nullptr;
  Status (*end_event)(void* event) = nullptr;
  /// Null in a PyTorch that has no CUDA.
  Status (*current_cuda_stream)(std::int32_t index, void** stream) = nullptr;

  // These are C++ functions, whose symbols spell out their parameters.
  /// Takes the reference that the tensor holds.
  PyObject* (*wrap)(Tensor*) = nullptr;
  bool (*requires_grad)(const char* implementation) = nullptr;
  bool (*is_grad_enabled)() = nullptr;
  /// Null if PyTorch lacks it or the two event functions, since calls work without a profiler.
  bool (*is_profiling)() = nullptr;
  std::int8_t (*default_dtype)() = nullptr;
  /// Throws for an inference tensor outside inference mode.
  void (*bump_version)(const Tensor*) = nullptr;

 private:
  void find_functions();
  void locate_fields();

  void* library_ = nullptr;
  std::size_t tensor_offset_ = 0;    ///< In the Python object.
  std::size_t keys_offset_ = 0;      ///< In the implementation.
  std::uint64_t inference_key_ = 0;  ///< The one that inference mode changes.
};

}  // namespace kernary::python
