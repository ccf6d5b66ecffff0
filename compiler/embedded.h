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

}  // namespace kernary
