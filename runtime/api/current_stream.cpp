#include <kernary/current_stream.h>

#include <utility>

#include "runtime/backends/cuda/gpu.h"

namespace kernary {
namespace {

thread_local const StreamGuard* innermost = nullptr;

}  // namespace

Stream current_stream(Device device) {
  for (const StreamGuard* guard = innermost; guard != nullptr; guard = guard->outer_) {
    if (guard->stream_.device() == device) return guard->stream_;
  }
  return Stream(device);
}

StreamGuard::StreamGuard(Stream stream) : stream_(stream), outer_(std::exchange(innermost, this)) {}

StreamGuard::~StreamGuard() { innermost = outer_; }

void wait_for(Stream waiter, Stream other) {
  if (waiter.device().type != DeviceType::cuda || other.device().type != DeviceType::cuda) return;
  if (waiter != other) cuda::gpu(other.device()).hold_back(CudaStream(waiter), CudaStream(other));
}

void synchronize(Stream stream) {
  if (stream.device().type == DeviceType::cuda)
    cuda::gpu(stream.device()).synchronize(CudaStream(stream));
}

void synchronize(Device device) {
  if (device.type == DeviceType::cuda) cuda::gpu(device).synchronize(std::nullopt);
}

}  // namespace kernary
