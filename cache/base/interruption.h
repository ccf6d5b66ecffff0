#pragma once

#include <kernary/error.h>

#include <chrono>

namespace kernary {

/// The host asked for a wait to end, as Python does on Ctrl-C.
class KERNARY_API Interrupted : public Error {
 public:
  Interrupted() : Error("the wait for a compiler was interrupted") {}
};

/// How long a wait may go on between two calls of `throw_if_interrupted`.
inline constexpr std::chrono::milliseconds interruption_delay{50};

/// `is_interrupted` is then asked on each thread that waits, with no lock held.
void set_interruption_check(bool (*is_interrupted)());

void throw_if_interrupted();

}  // namespace kernary
