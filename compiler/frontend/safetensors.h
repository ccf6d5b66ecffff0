#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cache/base/files.h"
#include "cache/types/dtypes.h"

namespace kernary {

/// A safetensors file, open for reading. Every error names it. Safe to share between threads.
class Safetensors {
 public:
  struct Entry {
    DType dtype;
    std::vector<std::int64_t> sizes;
    std::uint64_t offset;  ///< From the start of the file.
    std::uint64_t bytes;
  };

  /// Reads and checks the header.
  explicit Safetensors(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Throws if there is no such tensor.
  [[nodiscard]] const Entry& operator[](const std::string& name) const;
  [[nodiscard]] std::string read(const Entry& entry) const {
    return read(entry.offset, entry.bytes);
  }
  /// BLAKE2b-256 of the whole file, as `b2sum -l 256` prints it.
  [[nodiscard]] std::string digest() const;

 private:
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t bytes) const;
  void read_header();

  std::filesystem::path path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::map<std::string, Entry> entries_;
};

}  // namespace kernary
