#pragma once

#include <span>
#include <string_view>

namespace kernary {

/// A file of kernels_src/, built into the library.
struct EmbeddedFile {
  std::string_view path;  ///< Such as "ops/add.cpp".
  std::string_view content;
};

/// Sorted by path.
std::span<const EmbeddedFile> embedded_files();

/// Where diagnostics say that these files are.
inline constexpr std::string_view embedded_root = "/kernary/";

/// Null if there is none.
inline const EmbeddedFile* find_embedded(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return &file;
  }
  return nullptr;
}

}  // namespace kernary
