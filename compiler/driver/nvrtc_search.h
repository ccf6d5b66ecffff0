#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace kernary {

// Versions are written as CUDA does: 12080 is 12.8.

/// The first NVRTC with `__builtin_bit_cast`, which the prelude needs.
inline constexpr int oldest_nvrtc = 12030;

/// Where the toolkit and NVIDIA's pip packages keep their libraries, the likeliest first.
std::vector<std::filesystem::path> cuda_library_folders();

/// The CUDA version of the installed driver, or nothing if there is none. Does not start CUDA.
std::optional<int> cuda_driver_version();

/// NVRTC's library, then its library of built-ins if that is beside it. Takes KERNARY_NVRTC if that
/// is set; else looks in the CUDA toolkit, then in NVIDIA's pip packages. Passes over any that is
/// too old, or whose code a driver of the given version cannot load. Throws if none is left.
std::vector<std::filesystem::path> find_nvrtc(std::optional<int> driver_version = std::nullopt);

}  // namespace kernary
