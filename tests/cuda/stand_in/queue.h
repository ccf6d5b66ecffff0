#pragma once

#include <functional>

#include "tests/cuda/stand_in/device.h"

namespace stand_in {

/// Queues work on a stream of the current context, as a library that calls the driver would.
/// Returns the driver's status.
int queue_on(void* stream, const std::function<void(Device&)>& work);

}  // namespace stand_in
