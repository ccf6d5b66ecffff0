// Lookups among many guards that have the same sizes, beside a tenth as many. A speedup of 1 means
// flat.

#include <fmt/format.h>
#include <kernary/kernary.h>

#include <fstream>

#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

constexpr int few = 1000;
constexpr int many = 10 * few;

using NumberedCall = std::string (*)(int);

/// The last position of a sequence that has grown to this length.
std::string last_position(int length) {
  return fmt::format("neg(f32[2,8]{{strides=[{},1]}})", 8 * (length + 1));
}

/// On the meta device, since each integer would take a compile.
std::string fixed_integer(int value) { return fmt::format("shift(f32[2,8]@meta, {})", value); }

/// A cache or a bundle that has the calls numbered from 1 to `count`.
class NumberedGuards {
 public:
  NumberedGuards(const std::string& name, NumberedCall call, int count, bool is_bundle)
      : call_(call), count_(count), cache_(options(name + std::to_string(count), is_bundle)) {
    for (int number = 1; number <= count; ++number) cache_.preload(call(number));
  }

  void look_up() {
    turn_ = (turn_ + 377) % count_;
    if (!cache_.explain(call_(1 + turn_)).hit) throw Error("a stored call has missed");
  }
  void add_one() { cache_.preload(call_(++count_)); }

 private:
  [[nodiscard]] CacheOptions options(const std::string& name, bool is_bundle) const {
    std::ofstream("shift.cpp") << "#pragma kernary elementwise shift(Tensor x, int by)\n"
                                  "float shift(float x, i64 by) { return x + by; }\n";
    CacheOptions chosen{.dir = name + ".cache", .kernels = {"shift.cpp"}};
    std::filesystem::remove_all(chosen.dir);
    if (is_bundle) {
      std::ofstream(name + ".txt") << lines(count_, call_);
      command({"precompile", name + ".txt", "--kernels", "shift.cpp", "-o", name + ".kbundle"});
      chosen.bundles = {name + ".kbundle"};
    }
    return chosen;
  }

  NumberedCall call_;
  int count_;
  int turn_ = 0;
  Cache cache_;
};

void find_among_10000_beside_1000(benchmark::State& state, const std::string& name,
                                  NumberedCall call, bool is_bundle) {
  NumberedGuards large(name, call, many, is_bundle);
  NumberedGuards small(name, call, few, is_bundle);
  compare(state, [&] { large.look_up(); }, [&] { small.look_up(); });
}

void miss_among_10000_beside_1000(benchmark::State& state, const std::string& name,
                                  NumberedCall call) {
  NumberedGuards large(name, call, many, false);
  NumberedGuards small(name, call, few, false);
  compare(state, [&] { large.add_one(); }, [&] { small.add_one(); });
}

void in_microseconds(benchmark::internal::Benchmark* each) {
  each->UseManualTime()->Iterations(300)->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(find_among_10000_beside_1000, cached_strides, "strides", last_position, false)
    ->Apply(in_microseconds);
BENCHMARK_CAPTURE(find_among_10000_beside_1000, bundled_strides, "strides", last_position, true)
    ->Apply(in_microseconds);
BENCHMARK_CAPTURE(find_among_10000_beside_1000, cached_integers, "integers", fixed_integer, false)
    ->Apply(in_microseconds);
BENCHMARK_CAPTURE(find_among_10000_beside_1000, bundled_integers, "integers", fixed_integer, true)
    ->Apply(in_microseconds);
BENCHMARK_CAPTURE(miss_among_10000_beside_1000, strides, "strides", last_position)
    ->Apply(in_microseconds);
BENCHMARK_CAPTURE(miss_among_10000_beside_1000, integers, "integers", fixed_integer)
    ->Apply(in_microseconds);

/// What a caller with a fallback pays to be told no.
void remembered_miss(benchmark::State& state) {
  const Op add = Cache({.dir = "empty", .on_miss = OnMiss::fallback}).op("add");
  const TensorMeta one(DType::f32, {1});
  for ([[maybe_unused]] auto _ : state) {
    if (add.ready(one, one)) state.SkipWithError("a hit");
  }
}
BENCHMARK(remembered_miss);

}  // namespace
}  // namespace kernary::bench
