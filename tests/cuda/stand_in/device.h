#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <vector>

#include "tests/cuda/stand_in/machine.h"

namespace stand_in {

inline constexpr int illegal_address = 700;
inline constexpr int misaligned_address = 716;

using Entry = void (*)(StandInMachine*, void* parameter);
using Dimensions = std::array<unsigned, 3>;

/// A simulated GPU. Its address also serves as its primary context.
class Device {
 public:
  explicit Device(int level) : level_(level) {}

  [[nodiscard]] int level() const { return level_; }
  /// The first fault. As on a real GPU, it stays.
  [[nodiscard]] int fault() const { return fault_; }
  void clear_fault() { fault_ = 0; }

  /// Addresses for a block, which nothing may touch until it is made live. Never used twice.
  static char* reserve(std::size_t bytes);
  void make_live(const char* block, std::size_t bytes) { live_[block] = bytes; }
  void release(char* block);
  [[nodiscard]] std::size_t live_bytes() const;
  /// Notes a fault unless all the bytes are in one live block.
  bool check(const void* address, std::size_t bytes);

  /// Runs each block in turn, with its threads as fibers. Checks every load and store.
  void run(Entry entry, Dimensions blocks, Dimensions threads, std::vector<char>& parameter);

 private:
  friend class Block;

  int level_;
  int fault_ = 0;
  std::map<const char*, std::size_t> live_;
};

}  // namespace stand_in
