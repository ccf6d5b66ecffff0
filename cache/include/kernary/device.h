#pragma once

#include <kernary/export.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace kernary {

enum class DeviceType : std::uint8_t { cpu, cuda, meta };

/// Where a tensor lives. Only CUDA devices have an index other than 0.
struct Device {
  DeviceType type = DeviceType::cpu;
  std::int16_t index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(std::int16_t index = 0) { return {DeviceType::cuda, index}; }
  /// Calls on this device plan their outputs and run nothing.
  static constexpr Device meta() { return {DeviceType::meta, 0}; }

  friend bool operator==(Device, Device) = default;
};

KERNARY_API std::string to_string(Device device);
KERNARY_API std::ostream& operator<<(std::ostream& stream, Device device);
/// Accepts "cpu", "meta", "cuda:N", and "cuda" for "cuda:0".
KERNARY_API Device parse_device(std::string_view text);

}  // namespace kernary
