#pragma once

#include <kernary/dlpack/dlpack.h>
#include <kernary/error.h>
#include <kernary/export.h>
#include <kernary/tensor.h>

#include <cstdint>
#include <memory>
#include <utility>

// DLPack carries no requires_grad or dispatch keys, so tensors from it have the defaults.
// `Managed` is DLManagedTensor or DLManagedTensorVersioned.

namespace kernary {

/// Borrows the memory. Throws on a dtype or device that Kernary lacks.
KERNARY_API TensorView from_dlpack(const DLTensor& tensor);

/// Describes the tensor, and points into it for the sizes and strides. Throws if DLPack cannot say
/// what its bytes mean, as with the Negative key.
KERNARY_API DLTensor describe_as_dlpack(const TensorView& tensor);

/// Takes ownership, even if it throws. A read-only or copied tensor cannot be an output.
template <class Managed>
Tensor from_dlpack(Managed* managed) {
  if (managed == nullptr) throw Error("the DLPack tensor is a null pointer");
  std::shared_ptr<Managed> owner(managed, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  bool read_only = false;
  if constexpr (requires { managed->flags; }) {
    if (managed->version.major != 1) throw Error("the DLPack tensor's major version is not 1");
    // Not DLPack's macros, which are missing if the program included an older header first.
    constexpr std::uint64_t read_only_or_copied = 0b11;
    read_only = (managed->flags & read_only_or_copied) != 0;
  }
  const TensorView view = from_dlpack(managed->dl_tensor);
  return {read_only ? TensorView(static_cast<const void*>(view.data()), view) : view,
          std::move(owner)};
}

/// The consumer must call the result's `deleter`. Until then it keeps the memory alive.
template <class Managed = DLManagedTensor>
Managed* to_dlpack(Tensor tensor) {
  struct Export {
    Tensor tensor;
    Managed managed;
  };
  auto held = std::make_unique<Export>(Export{std::move(tensor), {}});
  Managed& managed = held->managed;
  managed.dl_tensor = describe_as_dlpack(held->tensor);
  if constexpr (requires { managed.flags; }) {
    managed.version = {1, 0};
    managed.flags = held->tensor.read_only() ? 1 : 0;
  } else if (held->tensor.read_only()) {
    throw Error("a read-only tensor needs DLManagedTensorVersioned");
  }
  managed.deleter = [](Managed* self) {
    std::default_delete<Export>()(static_cast<Export*>(self->manager_ctx));
  };
  managed.manager_ctx = held.release();
  return &managed;
}

}  // namespace kernary
