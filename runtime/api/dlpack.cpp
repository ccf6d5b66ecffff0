#include <kernary/dlpack.h>

#include "cache/base/text.h"
#include "cache/types/key_rules.h"
#include "runtime/api/dlpack_types.h"

namespace kernary {

void refuse(DLDataType type) {
  fail("the DLPack dtype with code {}, {} bits and {} lanes is not supported", type.code, type.bits,
       type.lanes);
}

void refuse(DLDevice device) {
  fail("the DLPack device with type {} and index {} is not supported",
       static_cast<int>(device.device_type), device.device_id);
}

DLDevice to_dlpack_device(Device device) {
  if (device.type == DeviceType::meta) return {kDLExtDev, 0};
  return {device.type == DeviceType::cuda ? kDLCUDA : kDLCPU, device.index};
}

DLTensor to_dlpack_tensor(const TensorMeta& meta, void* data) {
  const DTypeInfo& type = info(meta.dtype());
  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): DLPack's consumers only read these.
  return {.data = data,
          .device = to_dlpack_device(meta.device()),
          .ndim = static_cast<int>(meta.rank()),
          .dtype = {dlpack_code(type), static_cast<std::uint8_t>(8 * type.bytes), 1},
          .shape = const_cast<std::int64_t*>(meta.sizes().data()),
          .strides = const_cast<std::int64_t*>(meta.strides().data()),
          .byte_offset = 0};
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
}

TensorView from_dlpack(const DLTensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    fail("the DLPack tensor has no valid shape");
  }
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  if (rank > max_rank) fail("a tensor has {} dimensions, and the limit is {}", rank, max_rank);
  const std::span strides(tensor.strides, tensor.strides != nullptr ? rank : 0);
  return {data_of(tensor),
          dtype_from(tensor.dtype),
          std::span(tensor.shape, rank),
          {.strides = strides, .device = device_from(tensor.device)}};
}

DLTensor describe_as_dlpack(const TensorView& tensor) {
  const Device device = tensor.device();
  if (device.type == DeviceType::meta || !holds_plain_values(tensor.keys(), device.type)) {
    fail("DLPack cannot describe {}", to_string(tensor));
  }
  return to_dlpack_tensor(tensor, tensor.data());
}

}  // namespace kernary
