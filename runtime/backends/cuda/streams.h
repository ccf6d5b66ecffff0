#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

/// One number for each stream that exists now, and 0 for the default stream. Handles will not do:
/// two mean the default stream, and one means each thread's own.
inline std::int64_t identity_of(Handle stream) {
  constexpr std::int64_t legacy = 1;
  constexpr std::int64_t per_thread = 2;
  static constinit std::atomic<std::int64_t> threads = 0;
  const auto handle = std::bit_cast<std::int64_t>(stream);
  if (handle != per_thread) return handle == legacy ? 0 : handle;
  static thread_local const std::int64_t this_thread = --threads;
  return this_thread;
}

/// Asking about the default stream fails while a stream that it waits for is capturing.
inline bool is_capturing(Handle stream) {
  int status = 0;
  return !api().capture_status.unchecked(stream, &status) || status != 0;
}

/// Allows calls that a capture on some other stream would forbid, for the life of a local variable.
class RelaxedCapture {
 public:
  RelaxedCapture() { api_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.exchange_capture_mode.unchecked(&mode_); }

 private:
  const Api& api_ = api();
  int mode_ = capture_relaxed;
};

}  // namespace kernary::cuda
