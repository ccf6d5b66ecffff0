// What it costs to get kernels: compiling one, building a bundle, and opening one.

#include <fmt/format.h>
#include <kernary/kernary.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

namespace fs = std::filesystem;

std::int64_t resident_kilobytes() {
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::sysconf(_SC_PAGESIZE) / 1024;
}

std::string sized_add(int size) { return fmt::format("add(f32[{0}], f32[{0}])", size); }

/// Ours is a whole miss: planned, compiled, stored, loaded and run. Each has a new constant.
void miss_beside_clang(benchmark::State& state, const std::string& formula) {
  const bool is_row = formula.find("row.") != std::string::npos;
  std::ofstream("f.cpp") << fmt::format(
      "#pragma kernary {} f(Tensor x, int k)\ntemplate <class T> T f({}T x, i64 k) {{ {}; }}\n",
      is_row ? "row" : "elementwise", is_row ? "Row<T> row, " : "", formula);
  const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
  std::vector<float> numbers(256);
  const TensorView x(numbers.data(), {256});
  static std::int64_t constant = 2;
  f(x, constant);

  const auto shown = nlohmann::json::parse(
      command({"show", fmt::format("f(f32[256], {})", constant), "--kernels", "f.cpp", "--json"})
          .output);
  std::string source = shown["source"];
  constexpr std::string_view virtual_path = "/source/0.h";
  std::ofstream("generated.cpp") << source.replace(source.find(virtual_path), virtual_path.size(),
                                                   "f.cpp");
  const fs::path root = KERNARY_SOURCE_DIR;
  const std::vector<std::string> clang = {
      "clang++-19",
      "-std=c++20",
      "-O2",
      "-w",
      "-march=" + shown["target"].get<std::string>(),
      "-shared",
      "-DKERNARY_DECLARATION=1",
      "-fPIC",
      "-nostdlib",
      "-fuse-ld=lld",
      "-I",
      root / "cache/recipe",
      "-include",
      root / "kernels_src/loops/cpu/prelude.h",
      "-include",
      root / (is_row ? "kernels_src/loops/cpu/passes.h" : "kernels_src/loops/cpu/rows.h"),
      "generated.cpp",
      "-o",
      "generated.so"};
  compare(state, [&] { f(x, ++constant); }, [&] { spawn(clang); });
}
BENCHMARK_CAPTURE(miss_beside_clang, add, "return x + k")
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(miss_beside_clang, tanh, "return tanh(x + k)")
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(
    miss_beside_clang, softmax,
    "const T e = row.keep(exp(x * k - row.max(x * k))); return e * row.once(1 / row.sum(e))")
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);

/// In a fresh process each time, so that nothing in the library is warm.
void first_call_from_10000_entries(benchmark::State& state) {
  const fs::path path = bundle("10000", [] { return lines(10'000, sized_add); });
  for ([[maybe_unused]] auto _ : state) {
    double microseconds = 0;
    double kilobytes = 0;
    std::istringstream(spawn({fs::canonical("/proc/self/exe"), "--first-call", path}).output) >>
        microseconds >> kilobytes;
    state.SetIterationTime(microseconds / 1e6);
    state.counters["added_MB"] = kilobytes / 1024;
  }
}
BENCHMARK(first_call_from_10000_entries)
    ->UseManualTime()
    ->Iterations(30)
    ->Unit(benchmark::kMillisecond);

void precompile_two_jobs_beside_one(benchmark::State& state) {
  std::ofstream("distinct.json") << R"j({"calls": [{"call": "OP(T[A,B], U[B])", "for": {
      "OP": ["add", "sub", "mul", "div", "maximum", "lt", "eq"],
      "T": ["f16", "bf16", "f32", "f64", "i32", "i64"], "U": ["f16", "bf16", "f32", "f64", "i32"]}}]})j";
  const auto build = [](const char* jobs) {
    fs::remove_all("cold");
    command({"precompile", "distinct.json", "-o", "distinct", "--cache", "cold", "-j", jobs});
  };
  compare(state, [&] { build("2"); }, [&] { build("1"); });
}
BENCHMARK(precompile_two_jobs_beside_one)
    ->UseManualTime()
    ->Iterations(3)
    ->Unit(benchmark::kMillisecond);

void precompile_100000_beside_10000(benchmark::State& state) {
  bundle("10000", [] { return lines(10'000, sized_add); });
  std::ofstream("100000.txt") << lines(100'000, sized_add);
  for ([[maybe_unused]] auto _ : state) {
    const Usage small = command({"precompile", "10000.txt", "-o", "scaled"});
    const Usage large = command({"precompile", "100000.txt", "-o", "scaled"});
    state.SetIterationTime(large.seconds);
    state.counters["time_ratio"] = large.seconds / small.seconds;
    state.counters["peak_MB"] = large.peak_megabytes;
    state.counters["memory_ratio"] = large.peak_megabytes / small.peak_megabytes;
  }
}
BENCHMARK(precompile_100000_beside_10000)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

/// The processes that this one has started, and that have not ended.
std::size_t count_children() {
  std::size_t count = 0;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    std::ifstream children(task.path() / "children");
    count += std::distance(std::istream_iterator<pid_t>(children), {});
  }
  return count;
}

/// Each thread misses on a kernel of its own, all at once. The time is that of one miss.
void workers_for_missing_threads(benchmark::State& state) {
  std::ofstream("g.cpp") << "#pragma kernary elementwise g(Tensor x, int k)\n"
                            "template <class T> T g(T x, i64 k) { return x + k; }\n";
  const std::int64_t misses = state.range(0);
  const Cache cache({.dir = fmt::format("workers-{}", misses), .kernels = {"g.cpp"}});
  for ([[maybe_unused]] auto _ : state) {
    std::atomic<std::int64_t> done = 0;
    std::size_t most = 0;
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> threads;
    threads.reserve(misses);
    for (std::int64_t k = 0; k < misses; ++k) {
      threads.emplace_back([&, k] {
        cache.preload(fmt::format("g(f32[256], {})", k));
        ++done;
      });
    }
    for (; done < misses; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      most = std::max(most, count_children());
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(took.count() / static_cast<double>(misses));
    state.counters["most_workers"] = static_cast<double>(most);
    std::this_thread::sleep_for(std::chrono::seconds(6));  // An idle worker ends after 5.
    state.counters["workers_once_idle"] = static_cast<double>(count_children());
  }
}
BENCHMARK(workers_for_missing_threads)
    ->Arg(10)
    ->Arg(100)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

}  // namespace

void measure_first_call(const fs::path& bundle) {
  std::vector<float> numbers(777);
  const std::int64_t before = resident_kilobytes();
  const auto start = std::chrono::steady_clock::now();
  const Cache cache({.bundles = {bundle}, .on_miss = OnMiss::error});
  const TensorView a(numbers.data(), {777});
  const Tensor sum = cache.op("add")(a, a);
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  std::cout << took.count() << " " << resident_kilobytes() - before << "\n";
}

}  // namespace kernary::bench
