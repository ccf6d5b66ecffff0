#include <kernary/dlpack.h>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "cache/types/key_rules.h"

namespace kernary {
namespace {

std::uint8_t code_of(const DTypeInfo& type) {
  if (type.dtype == DType::bf16) return kDLBfloat;
  if (type.dtype == DType::f8e4m3) return kDLFloat8_e4m3fn;
  if (type.dtype == DType::f8e5m2) return kDLFloat8_e5m2;
  if (type.kind == Kind::boolean) return kDLBool;
  if (type.kind == Kind::integer) return type.is_signed ? kDLInt : kDLUInt;
  return type.kind == Kind::floating ? kDLFloat : kDLComplex;
}

DType dtype_from(DLDataType type) {
  for (const DTypeInfo& row : dtype_table) {
    if (type.code == code_of(row) && type.bits == 8 * row.bytes && type.lanes == 1)
      return row.dtype;
  }
  fail("the DLPack dtype with code {}, {} bits and {} lanes is not supported", type.code, type.bits,
       type.lanes);
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if ((device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) &&
      std::in_range<std::int16_t>(device.device_id)) {
    return Device::cuda(static_cast<std::int16_t>(device.device_id));
  }
  fail("the DLPack device with type {} and index {} is not supported",
       static_cast<int>(device.device_type), device.device_id);
}

}  // namespace

TensorView from_dlpack(const DLTensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    fail("the DLPack tensor has no valid shape");
  }
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  const std::span strides(tensor.strides, tensor.strides != nullptr ? rank : 0);
  char* data =
      tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  return {data, TensorMeta(dtype_from(tensor.dtype), std::span(tensor.shape, rank),
                           {.strides = strides, .device = device_from(tensor.device)})};
}

DLTensor describe_as_dlpack(const TensorView& tensor) {
  const Device device = tensor.device();
  if (device.type == DeviceType::meta || !holds_plain_values(tensor.keys(), device.type)) {
    fail("DLPack cannot describe {}", to_string(tensor));
  }
  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): DLPack's consumers only read these.
  return {.data = tensor.data(),
          .device = {device.type == DeviceType::cuda ? kDLCUDA : kDLCPU, device.index},
          .ndim = static_cast<int>(tensor.rank()),
          .dtype = {code_of(info(tensor.dtype())),
                    static_cast<std::uint8_t>(8 * size_of(tensor.dtype())), 1},
          .shape = const_cast<std::int64_t*>(tensor.sizes().data()),
          .strides = const_cast<std::int64_t*>(tensor.strides().data()),
          .byte_offset = 0};
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
}

}  // namespace kernary
