#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace kernary::bench {

/// What a process cost.
struct Usage {
  double seconds = 0;
  double peak_megabytes = 0;
  std::string output;
};

/// Runs a program. Throws if it fails.
Usage spawn(std::vector<std::string> words);
/// Runs the `kernary` command.
Usage command(std::vector<std::string> words);

/// Builds a bundle in the working folder, which is a temporary one, unless it is there already.
std::filesystem::path bundle(const std::string& name, const std::function<std::string()>& manifest);

/// A manifest with a line for each number from 1 to `count`.
std::string lines(int count, const std::function<std::string(int)>& line);

/// Times the two by turns, so that noise falls on both. The benchmark's time is that of `ours`. The
/// counters are the medians of a run of each, and `speedup`: the peer's time over ours.
void compare(benchmark::State& state, const std::function<void()>& ours,
             const std::function<void()>& peer);

/// Runs the chosen benchmarks in a temporary folder, and returns the exit status.
int run_all(int count, char** words);

/// The body of the process that `first_call` starts. Prints microseconds and kilobytes.
void measure_first_call(const std::filesystem::path& bundle);

}  // namespace kernary::bench
