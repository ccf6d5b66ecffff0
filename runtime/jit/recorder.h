#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <unordered_set>

#include "cache/base/files.h"

namespace kernary {

/// Appends each distinct call to a file. Any number of threads and processes may share the file.
class Recorder {
 public:
  /// The one recorder that this process has for the file. Throws if it cannot be opened.
  static std::shared_ptr<Recorder> open(const std::filesystem::path& path);

  explicit Recorder(const std::filesystem::path& path);

  /// If the file cannot be written, warns once and records no more.
  void record(const std::string& call);

 private:
  std::filesystem::path path_;
  std::mutex mutex_;
  Descriptor file_;
  std::unordered_set<std::string> seen_;
};

}  // namespace kernary
