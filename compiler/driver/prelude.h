#pragma once

#include <kernary/device.h>

#include <filesystem>
#include <set>
#include <string>

#include "compiler/codegen/program.h"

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

/// What one program needs between that prelude and its own source: the parts of the prelude that it
/// mentions, its loop templates, and, if `has_headers`, the library headers that it includes.
std::string beyond_prelude(const FlatSource& prelude, const Program& program, bool has_headers);

}  // namespace kernary
