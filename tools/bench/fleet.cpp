// What a remote saves, and what a signature costs.

#include <fmt/format.h>
#include <kernary/kernary.h>

#include <algorithm>
#include <fstream>

#include "tools/bench/bench.h"
#include "tools/bench/redis_server.h"

namespace kernary::bench {
namespace {

/// The name of a pair of keys.
std::string signing_key() {
  if (!std::filesystem::exists("bench.key")) command({"keygen", "bench"});
  return "bench";
}

/// Each time is from a fresh process.
void first_call_signed_beside_unsigned(benchmark::State& state) {
  const std::string plain = bundle("10000", [] {
    return lines(10'000, [](int size) { return fmt::format("add(f32[{0}], f32[{0}])", size); });
  });
  command({"merge", plain, "-o", "signed", "--sign", signing_key() + ".key"});
  const std::string self = std::filesystem::canonical("/proc/self/exe");
  const auto microseconds = [&](const std::string& setting, const std::string& file) {
    return std::stod(spawn({"env", setting, self, "--first-call", file}).output);
  };
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double checked = microseconds("KERNARY_TRUST=" + signing_key() + ".pub", "signed");
    ratios.push_back(checked / microseconds("--unset=KERNARY_TRUST", plain));
    state.SetIterationTime(checked / 1e6);
  }
  std::ranges::sort(ratios);
  state.counters["time_ratio"] = ratios[ratios.size() / 2];
}
BENCHMARK(first_call_signed_beside_unsigned)
    ->UseManualTime()
    ->Iterations(41)
    ->Unit(benchmark::kMillisecond);

/// One machine compiles a new kernel, and then another fetches, stores, loads and runs it.
void remote_hit_beside_a_compile(benchmark::State& state, bool is_signed) {
  const RedisServer server;
  std::ofstream("g.cpp") << "#pragma kernary elementwise g(Tensor x, int k)\n"
                            "template <class T> T g(T x, i64 k) { return x + k; }\n";
  CacheOptions options{.dir = "uploads", .kernels = {"g.cpp"}, .remote = server.url()};
  if (is_signed) options.sign = signing_key() + ".key";
  options.allow_unsigned = !is_signed;
  const Cache uploads(options);
  options.dir = "downloads";
  options.on_miss = OnMiss::error;
  const Op fetching = Cache(options).op("g");
  std::vector<float> numbers(256);
  const TensorView x(numbers.data(), {256});
  static std::int64_t constant = 2;
  const auto compile = [&] {
    uploads.op("g")(x, ++constant);
    uploads.wait();
  };
  compile();
  compare(state, [&] { fetching(x, constant); }, compile);
}
BENCHMARK_CAPTURE(remote_hit_beside_a_compile, unsigned, false)
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(remote_hit_beside_a_compile, signed, true)
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace kernary::bench
