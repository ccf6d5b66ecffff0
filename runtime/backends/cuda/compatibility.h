#pragma once

#include <string_view>

#include "cache/types/target.h"

namespace kernary::cuda {

/// Whether a GPU, such as 90 for compute capability 9.0, can run a target's code.
bool can_run(int gpu_level, Target target);

/// Throws, naming both versions, if the image is PTX that a driver of this version cannot read.
void check_ptx_version(std::string_view image, int driver_version);

}  // namespace kernary::cuda
