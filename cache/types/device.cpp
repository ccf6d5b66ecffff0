#include <kernary/device.h>

#include <charconv>
#include <ostream>

#include "cache/base/text.h"

namespace kernary {

std::string to_string(Device device) {
  switch (device.type) {
    case DeviceType::cpu:
      return "cpu";
    case DeviceType::cuda:
      return fmt::format("cuda:{}", device.index);
    case DeviceType::meta:
      return "meta";
  }
  fail("{} is not the value of a DeviceType", static_cast<int>(device.type));
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

Device parse_device(std::string_view text) {
  if (text == "cpu") return Device::cpu();
  if (text == "meta") return Device::meta();
  if (text == "cuda") return Device::cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const std::string_view digits = text.substr(prefix.size());
    std::int16_t index = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
    if (error == std::errc() && end == digits.end() && index >= 0) return Device::cuda(index);
  }
  fail("unknown device '{}'; the devices are cpu, cuda, cuda:N and meta", text);
}

}  // namespace kernary
