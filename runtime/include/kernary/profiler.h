#pragma once

#include <kernary/export.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kernary {

/// One launch of an op, over all the calls that made it.
struct LaunchProfile {
  std::size_t step = 0;  ///< Its place among the launches that `kernary show` lists, from 0.
  std::string function;
  std::string artifact;      ///< The key of the artifact that has the function.
  std::int64_t units = 0;    ///< In the last call: units of work on a CPU, or blocks on a GPU.
  bool is_parallel = false;  ///< Whether that was enough work to share among threads.
  std::uint64_t calls = 0;
  std::chrono::nanoseconds total{};
  std::chrono::nanoseconds fastest{};
};

struct OpProfile {
  std::string op;
  std::uint64_t calls = 0;
  /// From the start of each call's first launch to the end of its last.
  std::chrono::nanoseconds total{};
  std::vector<LaunchProfile> launches;  ///< In the order of their steps.
};

/// Counts and times every call in the process that succeeds while it lives, on any thread and in
/// any cache. Several may live at once. A timed call waits for each of its GPU launches, unless its
/// stream is capturing a CUDA graph.
class KERNARY_API Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// So far. The op that took longest comes first.
  [[nodiscard]] std::vector<OpProfile> ops() const;

 private:
  friend class CallTimer;
  struct Totals;
  std::unique_ptr<Totals> totals_;
};

/// A table of the ops. An op with several launches also gets a table by launch, and one by kernel.
KERNARY_API std::string to_string(const std::vector<OpProfile>& ops);

}  // namespace kernary
