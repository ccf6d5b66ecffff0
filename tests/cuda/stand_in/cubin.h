#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stand_in {

/// What a real CUBIN says about one of its kernels.
struct KernelTable {
  std::vector<unsigned> parameter_bytes;
  unsigned required_threads = 0;  ///< 0 if any number will do.
};

bool is_cubin(const char* image);
std::string copy_of_cubin(const char* image);
/// Nothing if there is no such kernel.
std::optional<KernelTable> table_of(const std::string& cubin, const std::string& kernel);

}  // namespace stand_in
