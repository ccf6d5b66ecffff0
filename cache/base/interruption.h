#pragma once

#include <kernary/error.h>

#include <chrono>
#include <stop_token>

namespace kernary {

/// The host asked for a wait to end, as Python does on Ctrl-C.
class KERNARY_API Interrupted : public Error {
 public:
  Interrupted() : Error("the wait for a compiler was interrupted", ErrorCode::interrupted) {}
};

/// How long a wait may go on between two calls of `throw_if_interrupted`.
inline constexpr std::chrono::milliseconds interruption_delay{50};

/// `is_interrupted` is then asked on each thread that waits, with no lock held.
void set_interruption_check(bool (*is_interrupted)());

/// While this local variable lives, a stop request also interrupts its thread's waits.
class InterruptOnStop {
 public:
  explicit InterruptOnStop(std::stop_token stop);
  InterruptOnStop(const InterruptOnStop&) = delete;
  InterruptOnStop& operator=(const InterruptOnStop&) = delete;
  ~InterruptOnStop();

 private:
  friend void throw_if_interrupted();

  std::stop_token stop_;
  const InterruptOnStop* outer_;
};

void throw_if_interrupted();

}  // namespace kernary
