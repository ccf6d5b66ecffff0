#include "runtime/backends/cuda/transfer.h"

#include <kernary/current_stream.h>

#include "cache/types/packed_meta.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cuda/gpu.h"

namespace kernary::cuda {

Tensor upload(const Tensor& on_host) {
  if (on_host.device().type != DeviceType::cuda || on_host.numel() == 0) return on_host;
  const Gpu& device = gpu(on_host.device());
  const CudaStream stream(current_stream(on_host.device()));
  const auto [begin, end] = extent_of(on_host);
  const char* from = static_cast<char*>(on_host.data()) + begin;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(from) % 256;
  std::shared_ptr<void> memory = device.allocate(offset + end - begin, stream);
  char* to = static_cast<char*>(memory.get()) + offset;
  device.copy_to_device(to, from, end - begin, stream);
  synchronize(stream);
  return {TensorView(to - begin, on_host), std::move(memory)};
}

Tensor download(const Tensor& on_device) {
  if (on_device.device().type != DeviceType::cuda || on_device.numel() == 0) return on_device;
  const CudaStream stream(current_stream(on_device.device()));
  const auto [begin, end] = extent_of(on_device);
  std::shared_ptr<void> memory = cpu::allocate(end - begin);
  char* to = static_cast<char*>(memory.get());
  gpu(on_device.device())
      .copy_to_host(to, static_cast<char*>(on_device.data()) + begin, end - begin, stream);
  synchronize(stream);
  return {TensorView(to - begin, on_device), std::move(memory)};
}

}  // namespace kernary::cuda
