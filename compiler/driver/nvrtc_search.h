#pragma once

#include <filesystem>
#include <vector>

namespace kernary {

/// NVRTC's library, then its library of built-ins if that is beside it. Takes KERNARY_NVRTC if that
/// is set; else looks in the CUDA toolkit, then in NVIDIA's pip packages. Throws if there is none.
std::vector<std::filesystem::path> find_nvrtc();

}  // namespace kernary
