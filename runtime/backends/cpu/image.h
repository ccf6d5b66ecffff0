#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "cache/recipe/kernel_abi.h"

namespace kernary::cpu {

/// An artifact's machine code, mapped and ready to call.
///
/// An image has no imports or relocations, so loading is a copy. `dlopen` would take quadratic time
/// in the number of kernels, and need a file on a mount that allows execution.
class Image {
 public:
  /// Throws if the bytes are not an image for this kind of CPU. The artifact's `key` tells its
  /// functions from others of the same name, in `perf`.
  explicit Image(std::string_view elf, std::string_view key = {});

  /// Throws if there is no such function.
  [[nodiscard]] KernaryKernel function(std::string_view name) const;

 private:
  std::shared_ptr<const char> memory_;
  std::map<std::string, std::size_t, std::less<>> offsets_;
};

}  // namespace kernary::cpu
