#include "tools/bench/bench.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace kernary::bench {
namespace {

namespace fs = std::filesystem;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace

Usage spawn(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int output = ::memfd_create("output", MFD_CLOEXEC);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  int status = -1;
  rusage resources{};
  const double seconds = seconds_of([&] {
    pid_t process = 0;
    if (::posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
      ::wait4(process, &status, 0, &resources);
    }
  });
  ::posix_spawn_file_actions_destroy(&actions);
  std::ostringstream text;
  text << std::ifstream("/proc/self/fd/" + std::to_string(output)).rdbuf();
  ::close(output);
  if (status != 0) throw std::runtime_error(words[0] + " failed");
  return {seconds, static_cast<double>(resources.ru_maxrss) / 1024, text.str()};
}

Usage command(std::vector<std::string> words) {
  words.insert(words.begin(), fs::canonical("/proc/self/exe").parent_path() / "kernary");
  return spawn(std::move(words));
}

fs::path bundle(const std::string& name, const std::function<std::string()>& manifest) {
  if (!fs::exists(name)) {
    std::ofstream(name + ".txt") << manifest();
    command({"precompile", name + ".txt", "-o", name});
  }
  return name;
}

std::string lines(int count, const std::function<std::string(int)>& line) {
  std::string text;
  for (int number = 1; number <= count; ++number) text += line(number) + "\n";
  return text;
}

void compare(benchmark::State& state, const std::function<void()>& ours,
             const std::function<void()>& peer) {
  ours();
  peer();
  std::vector<double> our_times;
  std::vector<double> peer_times;
  while (state.KeepRunning()) {
    peer_times.push_back(seconds_of(peer));
    our_times.push_back(seconds_of(ours));
    state.SetIterationTime(our_times.back());
  }
  state.counters["ours_us"] = 1e6 * median(our_times);
  state.counters["peer_us"] = 1e6 * median(peer_times);
  state.counters["speedup"] = median(peer_times) / median(our_times);
}

int run_all(int count, char** words) try {
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  std::string folder = fs::temp_directory_path() / "kernary-bench-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create " + folder);
  fs::current_path(folder);
  ::setenv("KERNARY_CACHE_DIR", "cache", 1);  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
  benchmark::RunSpecifiedBenchmarks();
  fs::remove_all(folder);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}

}  // namespace kernary::bench
