#include <kernary/dlpack.h>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "cache/types/key_rules.h"

namespace kernary {
namespace {

/// kDLBool, which headers before DLPack 0.8 lack.
constexpr std::uint8_t bool_code = 6;

std::uint8_t code_of(DType dtype) {
  if (dtype == DType::boolean) return bool_code;
  if (dtype == DType::u8) return kDLUInt;
  if (dtype == DType::bf16) return kDLBfloat;
  if (kind_of(dtype) == Kind::integer) return kDLInt;
  return kind_of(dtype) == Kind::floating ? kDLFloat : kDLComplex;
}

DType dtype_from(DLDataType type) {
  for (const DTypeInfo& row : dtype_table) {
    const DType dtype = row.dtype;
    if (dtype > DType::c128) continue;
    if (type.code == code_of(dtype) && type.bits == 8 * size_of(dtype) && type.lanes == 1) {
      return dtype;
    }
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
  return {
      .data = tensor.data(),
      .device = {device.type == DeviceType::cuda ? kDLCUDA : kDLCPU, device.index},
      .ndim = static_cast<int>(tensor.rank()),
      .dtype = {code_of(tensor.dtype()), static_cast<std::uint8_t>(8 * size_of(tensor.dtype())), 1},
      .shape = const_cast<std::int64_t*>(tensor.sizes().data()),
      .strides = const_cast<std::int64_t*>(tensor.strides().data()),
      .byte_offset = 0};
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
}

}  // namespace kernary
