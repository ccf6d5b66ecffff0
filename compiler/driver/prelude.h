#pragma once

#include <kernary/device.h>

#include <filesystem>
#include <set>
#include <string>

namespace kernary {

/// Embedded files as one text, in which each stands once, after all that it includes.
struct FlatSource {
  /// Does nothing if there is no such file, or it is among `files`.
  void append(const std::filesystem::path& path);

  std::string text;
  std::set<std::filesystem::path> files;
};

/// What every source for that kind of device is compiled after.
FlatSource prelude_for(DeviceType device);

}  // namespace kernary
