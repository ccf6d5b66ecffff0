#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/frontend/sources.h"

// NVIDIA's headers, which NVRTC does not have in itself.

namespace kernary {

inline bool wants_cuda_headers(const Sources& sources) {
  return sources.includes(Library::cuda) || sources.includes(Library::standard);
}

/// The include folders that were installed with that NVRTC. Empty if they lack the basic headers.
std::vector<std::filesystem::path> find_cuda_headers(const std::filesystem::path& nvrtc);

/// Of the names and contents of the headers in that folder that device code can reach.
std::string digest_of_cuda_headers(const std::filesystem::path& folder);

}  // namespace kernary
