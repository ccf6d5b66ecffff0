#pragma once

#include <Python.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace kernary::python {

/// The PyTorch that the program has imported, reached with none of its headers.
///
/// Most of this is its stable C interface. That has no dispatch keys and no say in a storage's
/// memory, and asking through Python costs five calls' time. So those few fields are located when
/// this is made, by comparing a sample tensor's words with what Python says of it.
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
  /// Gives a CPU tensor that was just allocated a block of the pool, if its size calls for one and
  /// the program has no allocator of its own. PyTorch can resize and share it as any other.
  void move_to_pool(const Tensor* fresh) const;

  PyTypeObject* tensor_type = nullptr;
  std::array<std::int32_t, 12> dtypes{};  ///< PyTorch's number for each `DType`.
  std::array<std::int32_t, 3> devices{};  ///< And for each `DeviceType`.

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
  /// Null in a PyTorch that has no CUDA.
  Status (*current_cuda_stream)(std::int32_t index, void** stream) = nullptr;

  // These are C++ functions, whose symbols spell out their parameters.
  /// Takes the reference that the tensor holds.
  PyObject* (*wrap)(Tensor*) = nullptr;
  bool (*requires_grad)(const char* implementation) = nullptr;
  bool (*is_grad_enabled)() = nullptr;
  /// Throws for an inference tensor outside inference mode.
  void (*bump_version)(const Tensor*) = nullptr;

 private:
  void find_functions(void* library);
  void locate_fields();

  void* (*cpu_allocator_)() = nullptr;
  void* (*default_cpu_allocator_)() = nullptr;
  std::size_t tensor_offset_ = 0;  ///< In the Python object.
  std::size_t keys_offset_ = 0;    ///< In the implementation, as is the storage.
  std::optional<std::size_t> storage_offset_;
  std::optional<std::size_t> memory_offset_;  ///< In the storage.
};

}  // namespace kernary::python
