#pragma once

#include <kernary/export.h>
#include <kernary/tensor.h>

#include <compare>
#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <vector>

namespace kernary {

/// Tensors that someone else keeps alive. Null is none. An op takes one as an argument.
using TensorList = std::vector<const TensorView*>;

struct DeviceAndDType {
  Device device;
  DType dtype;

  friend bool operator==(const DeviceAndDType&, const DeviceAndDType&) = default;
  friend std::strong_ordering operator<=>(const DeviceAndDType& a, const DeviceAndDType& b) {
    return std::tie(a.device.type, a.device.index, a.dtype) <=>
           std::tie(b.device.type, b.device.index, b.dtype);
  }
};

struct TensorGroup {
  std::vector<TensorList> lists;     ///< This group's part of each list that was given.
  std::vector<std::size_t> indices;  ///< Where those items stood, if that was asked for.
};

/// Groups the items of parallel lists by the device and dtype of each one in the first list.
///
/// Any other list is as long as the first, or empty. Throws if the first is empty or has none, or
/// if a tensor differs in device or dtype from the first of its index. As in PyTorch, an
/// optimiser's state is excused: f32, f64 or bf16 on that device, and f32 or f64 on the CPU.
KERNARY_API std::map<DeviceAndDType, TensorGroup> group_by_device_and_dtype(
    std::span<const TensorList> lists, bool with_indices = false);

}  // namespace kernary
