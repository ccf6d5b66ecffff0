#pragma once

#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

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
