// What a call costs when its kernel is there: guard, launch, and a one-element add.

#include <fmt/format.h>
#include <kernary/c_api.h>
#include <kernary/kernary.h>

#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

Cache serving(const std::filesystem::path& path) {
  return Cache({.bundles = {path}, .on_miss = OnMiss::error});
}

std::string exact_guard(int size) {
  return fmt::format("add(f32[{0}], f32[{0}], out=f32[{0}])", size);
}

void repeat_one_call(benchmark::State& state, const Cache& cache) {
  const Op add = cache.op("add");
  std::array<float, 3> numbers = {1, 2, 0};
  const TensorView a(numbers.data(), {1});
  const TensorView b(&numbers[1], {1});
  const TensorView c(&numbers[2], {1});
  add(a, b, out(c));
  for ([[maybe_unused]] auto _ : state) add(a, b, out(c));
  if (numbers[2] != 3) state.SkipWithError("wrong result");
}

void hit_exact(benchmark::State& state) {
  repeat_one_call(state, serving(bundle("one", [] { return exact_guard(1); })));
}
BENCHMARK(hit_exact);

/// The call of `hit_exact`, through the C API.
void hit_from_c(benchmark::State& state) {
  const std::string path = bundle("one", [] { return exact_guard(1); });
  const char* const bundles = path.c_str();
  const kernary_cache_options options{.struct_size = sizeof options,
                                      .bundles = &bundles,
                                      .bundle_count = 1,
                                      .on_miss = KERNARY_ON_MISS_ERROR};
  kernary_cache* cache = nullptr;
  kernary_op* add = nullptr;
  kernary_error_free(kernary_cache_open(&options, &cache));
  kernary_error_free(kernary_op_open(cache, "add", &add));
  std::array<float, 3> numbers = {1, 2, 0};
  std::int64_t one = 1;
  const auto tensor_at = [&](std::size_t i) {
    return DLTensor{&numbers.at(i), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &one, &one, 0};
  };
  const std::array tensors = {tensor_at(0), tensor_at(1), tensor_at(2)};
  const std::array arguments = {kernary_arg_tensor(nullptr, tensors.data()),
                                kernary_arg_tensor(nullptr, &tensors[1]),
                                kernary_arg_tensor("out", &tensors[2])};
  const auto call = [&] {
    kernary_error* error =
        kernary_op_call(add, arguments.data(), arguments.size(), nullptr, 0, nullptr);
    if (error != nullptr) kernary_error_free(error);
  };
  call();
  for ([[maybe_unused]] auto _ : state) call();
  if (numbers[2] != 3) state.SkipWithError("wrong result");
  kernary_op_free(add);
  kernary_cache_free(cache);
}
BENCHMARK(hit_from_c);

void hit_among_100000(benchmark::State& state) {
  static const Cache cache = [] {
    Cache loaded = serving(bundle("many", [] { return lines(100'001, exact_guard); }));
    loaded.preload();
    for (std::int64_t size = 2; size <= 100'001; ++size) {
      const TensorMeta meta(DType::f32, {size});
      benchmark::DoNotOptimize(loaded.op("add").ready(meta, meta, out(meta)));
    }
    return loaded;
  }();
  repeat_one_call(state, cache);
}
BENCHMARK(hit_among_100000);

void hit_symbolic(benchmark::State& state) {
  repeat_one_call(state,
                  serving(bundle("symbolic", [] { return "add(f32[N], f32[N], out=f32[N])"; })));
}
BENCHMARK(hit_symbolic);

/// Never the op's last call, so each one probes the table.
void hit_alternating(benchmark::State& state) {
  const Op add = Cache().op("add");
  std::array<float, 4> numbers{};
  const std::array<TensorView, 2> inputs = {TensorView(numbers.data(), {1}),
                                            TensorView(numbers.data(), {2})};
  const std::array<TensorView, 2> outputs = {TensorView(&numbers[2], {1}),
                                             TensorView(&numbers[2], {2})};
  for (const std::size_t turn : {0, 1}) add(inputs[turn], inputs[turn], out(outputs[turn]));
  for (std::size_t turn = 0; [[maybe_unused]] auto _ : state) {
    add(inputs[turn], inputs[turn], out(outputs[turn]));
    turn ^= 1;
  }
}
BENCHMARK(hit_alternating);

void hit_with_new_views_and_result(benchmark::State& state) {
  const Op add = Cache().op("add");
  const float number = 1;
  const auto call = [&] { return add(TensorView(&number, {1}), TensorView(&number, {1})); };
  call();
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(call().data());
}
BENCHMARK(hit_with_new_views_and_result);

void hit_bound(benchmark::State& state) {
  const TensorMeta one(DType::f32, {1});
  const Launcher add = Cache().op("add").bind(one, one, out(one));
  std::array<float, 3> numbers = {1, 2, 0};
  for ([[maybe_unused]] auto _ : state) add(numbers.data(), &numbers[1], &numbers[2]);
  if (numbers[2] != 3) state.SkipWithError("wrong result");
}
BENCHMARK(hit_bound);

/// In place on the columns of one matrix, whose ranges of addresses all meet. Ten times the columns
/// should take about ten times as long.
void hit_foreach_on_columns(benchmark::State& state) {
  const std::int64_t width = state.range(0);
  const Op mul = Cache().op("foreach_mul");
  std::vector<float> matrix(4 * width, 1);
  std::vector<TensorView> columns;
  for (std::int64_t i = 0; i < width; ++i)
    columns.push_back({&matrix[i], {4}, {.strides = {width}}});
  mul(columns, 1, out(columns));
  for ([[maybe_unused]] auto _ : state) mul(columns, 1, out(columns));
}
BENCHMARK(hit_foreach_on_columns)->Arg(300)->Arg(3000)->Unit(benchmark::kMicrosecond);

/// All of a call but the kernel itself. Each has a new batch size, and matches another guard.
void new_shape(benchmark::State& state, const std::string& name, std::string (*guard)(int),
               std::int64_t spacing) {
  const Cache cache = serving(bundle(name, [&] { return lines(1000, guard); }));
  cache.preload();
  const Op add = cache.op("add");
  for (std::int64_t count = 0; [[maybe_unused]] auto _ : state) {
    const std::int64_t width = spacing * (1 + (count * 377 % 1000));
    const TensorMeta rows(DType::f32, {2 + count++, width});
    if (!add.ready(rows, TensorMeta(DType::f32, {width}), out(rows))) state.SkipWithError("a miss");
  }
}
BENCHMARK_CAPTURE(
    new_shape, among_1000_widths, "widths",
    [](int width) { return fmt::format("add(f32[B,{0}], f32[{0}], out=f32[B,{0}])", width); }, 1);
BENCHMARK_CAPTURE(
    new_shape, among_1000_ranges, "ranges",
    [](int range) {
      return fmt::format("add(f32[B,W], f32[W], out=f32[B,W]) where {}<=W<{}", 8 * range,
                         (8 * range) + 8);
    },
    8);

}  // namespace
}  // namespace kernary::bench
