#pragma once

#include <kernary/device.h>
#include <kernary/export.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

namespace kernary {

/// A stream as three integers, for passing through an interface that has no other types.
struct PackedStream {
  std::int64_t stream_id = 0;
  std::int64_t device_index = 0;
  std::int64_t device_type = 0;  ///< PyTorch's numbers: 0 for CPU, 1 for CUDA and 9 for meta.
};

/// A queue of work on a device. A plain value, which owns nothing.
class KERNARY_API Stream {
 public:
  /// Id 0 is the device's default stream. A CUDA stream's id is its handle.
  constexpr explicit Stream(Device device, std::int64_t id = 0) : device_(device), id_(id) {}

  [[nodiscard]] constexpr Device device() const { return device_; }
  [[nodiscard]] constexpr std::int64_t id() const { return id_; }

  [[nodiscard]] PackedStream pack() const;
  /// Throws if the fields are not those of any stream.
  static Stream unpack(PackedStream packed);

  friend bool operator==(Stream, Stream) = default;

 private:
  Device device_;
  std::int64_t id_;
};

/// A stream that is known to be CUDA's.
class KERNARY_API CudaStream : public Stream {
 public:
  /// Throws if the stream is of another device type, or if its id cannot be a handle.
  explicit CudaStream(Stream stream);
  /// Wraps a `cudaStream_t` or a `CUstream` that someone else made and will destroy.
  static CudaStream wrap(void* handle, std::int16_t device_index);

  [[nodiscard]] void* handle() const;
};

/// "stream 0 on cuda:1".
KERNARY_API std::string to_string(Stream stream);
KERNARY_API std::ostream& operator<<(std::ostream& text, Stream stream);

}  // namespace kernary

template <>
struct std::hash<kernary::Stream> {
  std::size_t operator()(kernary::Stream stream) const noexcept {
    const kernary::Device device = stream.device();
    return static_cast<std::size_t>(stream.id()) ^ (static_cast<std::size_t>(device.index) << 48) ^
           (static_cast<std::size_t>(device.type) << 62);
  }
};
