#pragma once

#include <cstdint>

namespace kernary::test {

/// While it lives, the files that SQLite opens are on a disk that fails. For one thread.
class FaultyDisk {
 public:
  /// Operations are counted from 0, and those from `first` to `last` fail.
  FaultyDisk(std::int64_t first, std::int64_t last);
  FaultyDisk(const FaultyDisk&) = delete;
  FaultyDisk& operator=(const FaultyDisk&) = delete;
  ~FaultyDisk();

  /// Counts an operation, and says whether it is to fail.
  bool fails_now();
  [[nodiscard]] bool has_failed() const { return operations_ > first_; }

 private:
  std::int64_t first_;
  std::int64_t last_;
  std::int64_t operations_ = 0;
};

/// While it lives, `statfs` says that every path is on this kind of file system.
class PretendedFileSystem {
 public:
  explicit PretendedFileSystem(std::int64_t magic_number);
  PretendedFileSystem(const PretendedFileSystem&) = delete;
  PretendedFileSystem& operator=(const PretendedFileSystem&) = delete;
  ~PretendedFileSystem();
};

}  // namespace kernary::test
