#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

// The work of the stress test's processes, in the working folder. They share two caches. One is
// trimmed only by age, so a young entry that is missing from it has been lost. The other has a
// small cap, and is also trimmed by size and cleared.

namespace kernary::stress {

inline constexpr int callers = 16;
inline constexpr std::array cache_folders = {"aged", "capped"};

/// Memory that all of the processes share. Each word is whole whenever its writer is killed.
struct Ledger {
  std::atomic<bool> is_over;
  std::atomic<std::int64_t> calls;
  std::atomic<std::int64_t> compiles;
  std::atomic<std::int64_t> entries_found_again;
  std::atomic<std::int64_t> entries_removed;
  /// When each process last finished a step. The last is the collector.
  std::array<std::atomic<std::int64_t>, callers + 1> last_step;
  /// Recent commits: the time in the high bits, and the call in the low.
  std::array<std::atomic<std::int64_t>, 64> commits;
};

/// By the clock that the cache uses.
std::int64_t milliseconds_now();

void write_kernel_file();

// These two run until the ledger says to stop, and throw at the first thing that is wrong.
void make_calls(Ledger& ledger, int number);
void collect_garbage(Ledger& ledger);

/// Throws if a row is damaged, or an entry lacks its artifact.
void check_cache(const char* folder);

}  // namespace kernary::stress
