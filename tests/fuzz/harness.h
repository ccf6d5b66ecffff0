#pragma once

#include <sys/mman.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "cache/base/files.h"
#include "cache/base/text.h"

namespace kernary::fuzz {

/// What `read` gives, or nothing if it refuses the input.
template <class Read>
auto unless_refused(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Throws what `unless_refused` does not catch.
inline void promise(bool holds, std::string_view what, std::string_view input) {
  if (!holds) fail<std::logic_error>("broken promise: {}: {}", what, printable(input));
}

/// Bytes that a path can name.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(::memfd_create("input", MFD_CLOEXEC)) {
    promise(write_all(file_.get(), bytes), "a file can be made in memory", "");
  }
  [[nodiscard]] std::filesystem::path path() const {
    return fmt::format("/proc/self/fd/{}", file_.get());
  }

 private:
  Descriptor file_;
};

}  // namespace kernary::fuzz
