#pragma once

#include <string_view>

namespace kernary::cuda {

/// Throws, naming both versions, if the image is PTX that a driver of this version cannot read.
void check_ptx_version(std::string_view image, int driver_version);

}  // namespace kernary::cuda
