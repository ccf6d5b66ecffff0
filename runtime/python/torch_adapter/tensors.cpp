#include "runtime/python/torch_adapter/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided_ops.h>
#include <c10/core/GradMode.h>
#include <kernary/error.h>

#include <algorithm>
#include <array>
#include <vector>

namespace kernary::adapter {
namespace {

/// In the order of `DType`.
constexpr std::array scalar_types = {
    c10::kBool, c10::kByte,     c10::kChar,  c10::kShort,  c10::kInt,          c10::kLong,
    c10::kHalf, c10::kBFloat16, c10::kFloat, c10::kDouble, c10::kComplexFloat, c10::kComplexDouble};

struct Translation {
  c10::DispatchKeySet theirs;
  DispatchKeySet keys;
  bool is_plain = false;
  std::string problem;
};

/// The bits of a key set differ between releases of PyTorch, so each is translated by its names.
const Translation& translate(c10::DispatchKeySet theirs) {
  thread_local std::vector<Translation> known;
  const auto found = std::ranges::find(known, theirs, &Translation::theirs);
  if (found != known.end()) return *found;
  Translation fresh{theirs, {}, false, {}};
  try {
    fresh.keys = python::TorchFramework::readable_keys(c10::toString(theirs));
    fresh.is_plain =
        !fresh.keys.has("Named") && !fresh.keys.has("Negative") && !fresh.keys.has("Conjugate");
  } catch (const Error& error) {
    fresh.problem = error.what();
  }
  return known.emplace_back(std::move(fresh));
}

Device device_of(c10::Device device) {
  if (device.is_cuda()) return Device::cuda(device.index());
  return device.is_meta() ? Device::meta() : Device::cpu();
}

}  // namespace

std::optional<DType> find_dtype(c10::ScalarType type) {
  const auto* found = std::ranges::find(scalar_types, type);
  if (found == scalar_types.end()) return std::nullopt;
  return static_cast<DType>(found - scalar_types.begin());
}

bool has_plain_keys(const at::TensorBase& tensor) { return translate(tensor.key_set()).is_plain; }

TensorView view_of(const at::TensorBase& tensor, bool is_written) {
  const Translation& keys = translate(tensor.key_set());
  if (!keys.problem.empty()) throw Error(keys.problem);
  const std::optional<DType> dtype = find_dtype(tensor.scalar_type());
  if (!dtype) {
    throw Error(c10::str("the dtype torch.", c10::getDtypeNames(tensor.scalar_type()).first,
                         " is not supported"));
  }
  // As sharded training leaves a parameter between uses.
  if (tensor.numel() > 0 && !tensor.is_meta() && tensor.storage().nbytes() == 0) {
    throw Error("its storage has been freed");
  }
  const TensorMeta meta(*dtype, tensor.sizes(),
                        {.strides = tensor.strides(),
                         .device = device_of(tensor.device()),
                         .keys = keys.keys,
                         .requires_grad = tensor.requires_grad()});
  if (is_written) return {tensor.mutable_data_ptr(), meta};
  return {tensor.const_data_ptr(), meta};
}

at::TensorBase allocate(const TensorMeta& meta) {
  const c10::IntArrayRef sizes(meta.sizes().data(), meta.rank());
  const c10::IntArrayRef strides(meta.strides().data(), meta.rank());
  const c10::ScalarType type = scalar_types[static_cast<std::size_t>(meta.dtype())];
  const Device device = meta.device();
  if (device.type == DeviceType::cpu) return at::detail::empty_strided_cpu(sizes, strides, type);
  if (device.type == DeviceType::meta) return at::detail::empty_strided_meta(sizes, strides, type);
  // Straight to the backend, as on the CPU, so that no mode sees it.
  return at::_ops::empty_strided::redispatch(
      c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::fromIntArrayRefKnownNonNegative(sizes),
      c10::fromIntArrayRefKnownNonNegative(strides), type, c10::kStrided,
      c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(device.index)), std::nullopt);
}

bool is_tracked(const at::TensorBase& tensor) {
  const c10::TensorImpl& self = *tensor.unsafeGetTensorImpl();
  if (self.autograd_meta() == nullptr) return false;
  return (self.requires_grad() && c10::GradMode::is_enabled()) ||
         self._fw_grad(0, tensor).defined();
}

}  // namespace kernary::adapter
