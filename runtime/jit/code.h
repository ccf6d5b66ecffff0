#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "cache/store/records.h"
#include "runtime/backends/cpu/image.h"
#include "runtime/backends/cuda/gpu.h"

namespace kernary {

/// An artifact, loaded.
class Code {
 public:
  /// Throws if a CPU image is malformed.
  explicit Code(const Artifact& artifact);

  [[nodiscard]] KernaryKernel cpu_function(std::string_view name) const {
    return image_.value().function(name);
  }
  /// Loads the image on that GPU, the first time.
  [[nodiscard]] cuda::Handle cuda_function(cuda::Gpu& gpu, const std::string& name) const {
    return gpu.function(key_, gpu_image_, name);
  }

 private:
  std::string key_;
  std::optional<cpu::Image> image_;
  std::string gpu_image_;
};

/// Loads each artifact once, and keeps it loaded. Safe to share between threads.
class CodeLoader {
 public:
  /// Null if `fetch` is needed, and gives nothing or a damaged artifact.
  const Code* load(const std::string& key, const std::function<std::optional<Artifact>()>& fetch);

 private:
  std::mutex mutex_;
  std::map<std::string, Code> loaded_;
};

}  // namespace kernary
