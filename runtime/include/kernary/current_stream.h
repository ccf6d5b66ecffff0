#pragma once

#include <kernary/export.h>
#include <kernary/stream.h>

namespace kernary {

/// Where this thread's calls on the device go, unless they name a stream. At first, the default
/// one.
KERNARY_API Stream current_stream(Device device);

/// Makes a stream the current one of its device, on this thread, for the life of a local variable.
class KERNARY_API StreamGuard {
 public:
  explicit StreamGuard(Stream stream);
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard();

 private:
  friend Stream current_stream(Device device);

  Stream stream_;
  const StreamGuard* outer_;
};

/// Makes the work that is queued on `waiter` from now on wait for what is already queued on
/// `other`. The calling thread does not wait. Does nothing unless both are CUDA streams.
KERNARY_API void wait_for(Stream waiter, Stream other);

/// Waits for the stream's work. Throws if any of it failed, or if a kernel reported bad data.
KERNARY_API void synchronize(Stream stream);
/// Likewise for every stream of the device.
KERNARY_API void synchronize(Device device);

}  // namespace kernary
