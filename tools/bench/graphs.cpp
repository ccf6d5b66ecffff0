// What the runtime adds to a graph's kernels: for a call, a launch, a barrier and a new shape.

#include <fmt/format.h>
#include <kernary/kernary.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <thread>

#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

/// The graph `name`, whose body is `step` repeated on the f32[B, N] `y`, from a symbolic bundle.
Op graph_of(const std::string& name, const std::string& step, int steps, int threads = 0) {
  const std::string file = name + ".kbundle";
  if (!std::filesystem::exists(file)) {
    std::ofstream(name + ".kgraph")
        << fmt::format("#pragma kernary graph {}(f32[B, N] y) -> y\n{{\n{}}}\n", name,
                       lines(steps, [&](int) { return "y = " + step; }));
    std::ofstream(name + ".txt") << name << "(f32[B,N], out=f32[B,N])\n";
    command({"precompile", name + ".txt", "--kernels", name + ".kgraph", "-o", file});
  }
  return Cache({.bundles = {file}, .on_miss = OnMiss::error, .threads = threads}).op(name);
}

constexpr int many_launches = 200;

/// No two of its steps fuse, because each reads the last one's result transposed.
Op graph_of_many_launches(int threads = 0) {
  return graph_of("many", "transpose(softmax(transpose(softmax(y, dim=1), 0, 1), dim=1), 0, 1)",
                  many_launches / 2, threads);
}

struct Square {
  explicit Square(std::int64_t side) : numbers(2 * side * side, 1), side_(side) {}

  void run(const Op& op) {
    op(TensorView(numbers.data(), {side_, side_}),
       out(TensorView(&numbers[side_ * side_], {side_, side_})));
  }

  std::vector<float> numbers;

 private:
  std::int64_t side_;
};

/// Ten fused ops on one element. Compare it with `hit_symbolic`.
void graph_hit(benchmark::State& state) {
  const Op chain = graph_of("chain", "add(mul(y, 0.5), 1)", 5);
  std::array<float, 2> numbers = {2, 0};
  const TensorView x(numbers.data(), {1, 1});
  const TensorView y(&numbers[1], {1, 1});
  chain(x, out(y));
  for ([[maybe_unused]] auto _ : state) chain(x, out(y));
  if (numbers[1] != 2) state.SkipWithError("wrong result");
}
BENCHMARK(graph_hit);

/// The arguments are the side of the matrix, and the threads of each call (0 for all). With several
/// callers, the launches a second of all together should not fall.
void graph_launches(benchmark::State& state) {
  static const std::array ops = {graph_of_many_launches(0), graph_of_many_launches(1)};
  Square square(state.range(0));
  const Op& op = ops.at(state.range(1));
  square.run(op);
  for ([[maybe_unused]] auto _ : state) square.run(op);
  state.SetItemsProcessed(state.iterations() * many_launches);
}
BENCHMARK(graph_launches)->Args({1, 1})->Args({384, 1})->UseRealTime();
BENCHMARK(graph_launches)->Args({384, 0})->Threads(1)->Threads(2)->Threads(8)->UseRealTime();

double resident_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / (1 << 20);
}

/// All of a call but its kernels. `growth_mb` is the memory that the last nine tenths added.
void graph_new_shape(benchmark::State& state) {
  const Op op = graph_of_many_launches();
  double early = 0;
  for (std::int64_t count = 0; [[maybe_unused]] auto _ : state) {
    const TensorMeta meta(DType::f32, {2 + (count % 100), 2 + (count / 100)});
    if (!op.ready(meta, out(meta))) state.SkipWithError("a miss");
    if (++count == state.max_iterations / 10) early = resident_megabytes();
  }
  state.counters["growth_mb"] = resident_megabytes() - early;
}
BENCHMARK(graph_new_shape)->Iterations(10'000)->Unit(benchmark::kMicrosecond);

/// The CPU time that the process uses in the tenth of a second after a call.
void graph_then_idle(benchmark::State& state) {
  const Op op = graph_of_many_launches();
  Square square(384);
  for ([[maybe_unused]] auto _ : state) {
    square.run(op);
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    state.SetIterationTime(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
}
BENCHMARK(graph_then_idle)->Iterations(5)->UseManualTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace kernary::bench
