#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/recipe/module_list.h"
#include "cache/store/records.h"
#include "runtime/backends/cpu/image.h"
#include "runtime/backends/cuda/gpu.h"

namespace kernary {

/// An artifact, loaded.
class Code {
 public:
  /// Throws if the image is malformed.
  explicit Code(const Artifact& artifact);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code() = default;

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] KernaryKernel cpu_function(std::string_view name) const {
    return image_.value().function(name);
  }
  /// Loads the image on that GPU, the first time. Call it with no mutex held.
  [[nodiscard]] cuda::Handle cuda_function(cuda::Gpu& gpu, const std::string& name) const;
  /// Null unless the image says how that function is launched.
  [[nodiscard]] const ListedFunction* listed(const std::string& name) const;

 private:
  std::string key_;
  std::optional<cpu::Image> image_;
  std::string gpu_image_;
  std::map<std::string, ListedFunction> listed_;  ///< They point into `gpu_image_`.
};

/// Loads each artifact once, and keeps it loaded. Safe to share between threads.
class CodeLoader {
 public:
  using Fetch = std::function<std::optional<Artifact>(const std::string& key)>;

  const Code& load(const Artifact& artifact);
  /// Fetches those that are not loaded yet. Nothing if one is missing or damaged.
  std::optional<std::vector<const Code*>> load_all(std::span<const std::string> keys,
                                                   const Fetch& fetch);

 private:
  const Code* find(const std::string& key);

  std::mutex mutex_;
  std::map<std::string, Code> loaded_;
};

}  // namespace kernary
