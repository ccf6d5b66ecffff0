#pragma once

#include <kernary/device.h>
#include <kernary/dlpack/dlpack.h>
#include <kernary/tensor_meta.h>

#include <array>
#include <cstdint>
#include <utility>

#include "cache/types/dtypes.h"

// DLPack's dtypes and devices. Reading them is inline, because it is part of a hit from C.

namespace kernary {

constexpr std::uint8_t dlpack_code(const DTypeInfo& type) {
  if (type.dtype == DType::bf16) return kDLBfloat;
  if (type.dtype == DType::f8e4m3) return kDLFloat8_e4m3fn;
  if (type.dtype == DType::f8e5m2) return kDLFloat8_e5m2;
  if (type.kind == Kind::boolean) return kDLBool;
  if (type.kind == Kind::integer) return type.is_signed ? kDLInt : kDLUInt;
  return type.kind == Kind::floating ? kDLFloat : kDLComplex;
}

[[noreturn]] void refuse(DLDataType type);
[[noreturn]] void refuse(DLDevice device);

inline DType dtype_from(DLDataType type) {
  // By code and by bytes. 0 stands for no dtype, and n for the dtype whose value is n - 1.
  static constexpr auto table = [] {
    std::array<std::array<std::uint8_t, 32>, 16> all{};
    for (const DTypeInfo& row : dtype_table) {
      all.at(dlpack_code(row)).at(row.bytes) = static_cast<std::uint8_t>(row.dtype) + 1;
    }
    return all;
  }();
  const bool is_listed = type.code < table.size() && type.bits % 8 == 0 && type.lanes == 1;
  const std::uint8_t found = is_listed ? table[type.code][type.bits / 8] : 0;
  if (found == 0) refuse(type);
  return static_cast<DType>(found - 1);
}

inline Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  const bool is_cuda = device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
  if (!is_cuda || device.device_id < 0 || device.device_id > INT16_MAX) refuse(device);
  return Device::cuda(static_cast<std::int16_t>(device.device_id));
}

inline char* data_of(const DLTensor& tensor) {
  return tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
}

/// The meta device, which DLPack lacks, is `kDLExtDev`.
DLDevice to_dlpack_device(Device device);
/// Points into `meta` for the sizes and strides.
DLTensor to_dlpack_tensor(const TensorMeta& meta, void* data);

}  // namespace kernary
