#include "runtime/python/torch_adapter/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided_ops.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/GradMode.h>
#include <kernary/error.h>

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {
namespace {

struct ServedDType {
  c10::ScalarType theirs;
  DType ours;
};

constexpr auto served_dtypes = std::to_array<ServedDType>({{c10::kFloat, DType::f32},
                                                           {c10::kBFloat16, DType::bf16},
                                                           {c10::kHalf, DType::f16},
                                                           {c10::kDouble, DType::f64},
                                                           {c10::kLong, DType::i64},
                                                           {c10::kBool, DType::boolean},
                                                           {c10::kInt, DType::i32},
                                                           {c10::kShort, DType::i16},
                                                           {c10::kChar, DType::i8},
                                                           {c10::kByte, DType::u8}});

struct Translation {
  c10::DispatchKeySet theirs;
  std::optional<DispatchKeySet> plain;
};

std::optional<DispatchKeySet> plain_keys_named(const std::string& text) {
  try {
    const DispatchKeySet keys = python::readable_keys(text);
    if (keys.has("Named") || keys.has("Negative") || keys.has("Conjugate") || keys.has("Meta")) {
      return std::nullopt;
    }
    return keys;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The bits of a key set differ between releases of PyTorch, so each is translated by its names.
std::optional<DispatchKeySet> plain_keys_of(const at::TensorBase& tensor) {
  thread_local std::vector<Translation> known;
  const c10::DispatchKeySet theirs = tensor.key_set();
  const auto found = std::ranges::find(known, theirs, &Translation::theirs);
  if (found != known.end()) return found->plain;
  return known.emplace_back(Translation{theirs, plain_keys_named(c10::toString(theirs))}).plain;
}

void free_pool_block(void* block) {
  c10::profiledCPUMemoryReporter().Delete(block);
  python::return_to_pool(block);
}

}  // namespace

std::optional<DType> find_dtype(c10::ScalarType type) {
  const auto* found = std::ranges::find(served_dtypes, type, &ServedDType::theirs);
  if (found == served_dtypes.end()) return std::nullopt;
  return found->ours;
}

bool has_plain_keys(const at::TensorBase& tensor) { return plain_keys_of(tensor).has_value(); }

TensorView view_of(const at::TensorBase& tensor, bool is_written) {
  const TensorMeta meta(
      find_dtype(tensor.scalar_type()).value(), tensor.sizes(),
      {.strides = tensor.strides(),
       .device = tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::cpu(),
       .keys = plain_keys_of(tensor),
       .requires_grad = tensor.requires_grad()});
  if (is_written) return {tensor.mutable_data_ptr(), meta};
  return {tensor.const_data_ptr(), meta};
}

at::TensorBase allocate(const TensorMeta& meta, c10::IntArrayRef strides) {
  const c10::IntArrayRef sizes(meta.sizes().data(), meta.rank());
  const auto* served = std::ranges::find(served_dtypes, meta.dtype(), &ServedDType::ours);
  TORCH_INTERNAL_ASSERT(served != served_dtypes.end());
  if (meta.device().type == DeviceType::cpu) {
    at::TensorBase tensor = at::detail::empty_strided_cpu(sizes, strides, served->theirs);
    move_to_pool(tensor);
    return tensor;
  }
  // Straight to the backend, as on the CPU, so that no mode sees it.
  return at::_ops::empty_strided::redispatch(
      c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::fromIntArrayRefKnownNonNegative(sizes),
      c10::fromIntArrayRefKnownNonNegative(strides), served->theirs, c10::kStrided,
      c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(meta.device().index)), std::nullopt);
}

// PyTorch's own block is still untouched, so allocating and freeing it has cost next to nothing.
void move_to_pool(const at::TensorBase& tensor) {
  const c10::Storage& storage = tensor.storage();
  if (storage.allocator() != c10::GetDefaultCPUAllocator()) return;
  void* block = python::take_from_pool(storage.nbytes());
  if (block == nullptr) return;
  storage.set_data_ptr_noswap({block, block, free_pool_block, c10::Device(c10::kCPU)});
  c10::profiledCPUMemoryReporter().New(block, storage.nbytes());
}

bool is_tracked(const at::TensorBase& tensor) {
  const c10::TensorImpl& self = *tensor.unsafeGetTensorImpl();
  if (self.autograd_meta() == nullptr) return false;
  return (self.requires_grad() && c10::GradMode::is_enabled()) ||
         self._fw_grad(0, tensor).defined();
}

}  // namespace kernary::adapter
