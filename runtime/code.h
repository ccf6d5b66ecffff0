#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "cache/records.h"
#include "runtime/cpu/image.h"

namespace kernary {

/// An artifact, loaded.
class Code {
 public:
  /// Throws if the image is malformed.
  explicit Code(const Artifact& artifact) : image_(artifact.image) {}

  [[nodiscard]] KernaryKernel cpu_function(std::string_view name) const {
    return image_.function(name);
  }

 private:
  cpu::Image image_;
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
