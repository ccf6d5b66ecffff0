#include <kernary/stream.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ostream>

#include "cache/base/text.h"

namespace kernary {
namespace {

/// By `DeviceType`.
constexpr std::array<std::int64_t, 3> torch_device_types = {0, 1, 9};

}  // namespace

PackedStream Stream::pack() const {
  return {id_, device_.index, torch_device_types.at(static_cast<std::size_t>(device_.type))};
}

Stream Stream::unpack(PackedStream packed) {
  const auto* type = std::ranges::find(torch_device_types, packed.device_type);
  if (type == torch_device_types.end())
    fail("no stream has the device type {}", packed.device_type);
  if (packed.device_index < 0 || !std::in_range<std::int16_t>(packed.device_index)) {
    fail("no stream has the device index {}", packed.device_index);
  }
  return Stream({static_cast<DeviceType>(type - torch_device_types.begin()),
                 static_cast<std::int16_t>(packed.device_index)},
                packed.stream_id);
}

CudaStream::CudaStream(Stream stream) : Stream(stream) {
  if (device().type != DeviceType::cuda) fail("{} is not a CUDA stream", to_string(stream));
  // No handle is this low. PyTorch numbers its streams so, and the driver would crash on one.
  if (id() > 2 && id() < 4096) {
    fail("the id of {} is no CUDA handle; for a PyTorch stream, wrap its handle",
         to_string(stream));
  }
}

CudaStream CudaStream::wrap(void* handle, std::int16_t device_index) {
  return CudaStream(Stream(Device::cuda(device_index), std::bit_cast<std::int64_t>(handle)));
}

void* CudaStream::handle() const { return std::bit_cast<void*>(id()); }

std::string to_string(Stream stream) {
  return fmt::format("stream {} on {}", stream.id(), to_string(stream.device()));
}

std::ostream& operator<<(std::ostream& text, Stream stream) { return text << to_string(stream); }

}  // namespace kernary
