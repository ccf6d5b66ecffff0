// How fast the kernels are, on a million elements.

#include <kernary/kernary.h>

#include <random>

#include "tools/bench/bench.h"

#ifdef __x86_64__
#include <immintrin.h>

// glibc's libmvec, by the names of the vector function ABI.
extern "C" [[gnu::target("avx2")]] __m256 libmvec_exp(__m256) __asm__("_ZGVdN8v_expf");
extern "C" [[gnu::target("avx2")]] __m256 libmvec_tanh(__m256) __asm__("_ZGVdN8v_tanhf");
#endif

namespace kernary::bench {
namespace {

constexpr std::int64_t side = 1024;
constexpr std::int64_t count = side * side;

struct Buffers {
  Buffers() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    for (float& number : memory) number = normal(random);
  }

  // Each starts a cache line, at its own offset within a page.
  std::vector<float> memory = std::vector<float>(3 * (count + 1024));
  float* a = memory.data() + (-reinterpret_cast<std::uintptr_t>(memory.data()) % 64 / 4);
  float* b = a + count + 272;
  float* c = b + count + 272;
};

#ifdef __x86_64__
[[gnu::target("avx2")]] void add_by_hand(const float* a, const float* b, float* c) {
  for (std::int64_t i = 0; i < count; i += 8) {
    _mm256_storeu_ps(c + i, _mm256_add_ps(_mm256_loadu_ps(a + i), _mm256_loadu_ps(b + i)));
  }
}

[[gnu::target("avx2")]] void apply(__m256 (*function)(__m256), const float* a, float* c) {
  for (std::int64_t i = 0; i < count; i += 8)
    _mm256_storeu_ps(c + i, function(_mm256_loadu_ps(a + i)));
}

void add_beside_avx2_by_hand(benchmark::State& state) {
  if (!__builtin_cpu_supports("avx2")) return state.SkipWithError("this CPU lacks AVX2");
  const Buffers data;
  const Op add = Cache({.threads = 1}).op("add");
  compare(
      state,
      [&] {
        add(TensorView(data.a, {count}), TensorView(data.b, {count}),
            out(TensorView(data.c, {count})));
      },
      [&] { add_by_hand(data.a, data.b, data.c); });
}
BENCHMARK(add_beside_avx2_by_hand)->UseManualTime()->Unit(benchmark::kMicrosecond);

void beside_libmvec(benchmark::State& state, const char* name, __m256 (*peer)(__m256)) {
  if (!__builtin_cpu_supports("avx2")) return state.SkipWithError("this CPU lacks AVX2");
  const Buffers data;
  const Op op = Cache({.threads = 1}).op(name);
  compare(
      state, [&] { op(TensorView(data.a, {count}), out(TensorView(data.c, {count}))); },
      [&] { apply(peer, data.a, data.c); });
}
BENCHMARK_CAPTURE(beside_libmvec, exp, "exp", libmvec_exp)
    ->UseManualTime()
    ->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(beside_libmvec, tanh, "tanh", libmvec_tanh)
    ->UseManualTime()
    ->Unit(benchmark::kMicrosecond);
#endif

/// Ten calls a turn, as in a running model, where the second thread is not asleep.
void tanh_on_two_threads_beside_one(benchmark::State& state) {
  const Buffers data;
  const auto on = [&](int threads) {
    return [&data, tanh = Cache({.threads = threads}).op("tanh")] {
      for (int i = 0; i < 10; ++i)
        tanh(TensorView(data.a, {count}), out(TensorView(data.c, {count})));
    };
  };
  compare(state, on(2), on(1));
}
BENCHMARK(tanh_on_two_threads_beside_one)->UseManualTime()->Unit(benchmark::kMicrosecond);

/// The peer is the strided double loop that one would write, compiled ahead of time at -O2.
void layout_beside_a_plain_loop(benchmark::State& state, std::int64_t rows, std::int64_t columns,
                                std::int64_t row_stride, std::int64_t column_stride) {
  const Buffers data;
  const Cache cache({.threads = 1});
  const Op add = cache.op("add");
  const TensorView a(data.a, {rows, columns});
  const TensorView b(data.b, {rows, columns}, {.strides = {row_stride, column_stride}});
  const TensorView c(data.c, {rows, columns});
  add(a, b, out(c));
  cache.wait();  // For any upgrade.
  compare(
      state, [&] { add(a, b, out(c)); },
      [&] {
        for (std::int64_t i = 0; i < rows; ++i) {
          for (std::int64_t j = 0; j < columns; ++j) {
            data.c[(i * columns) + j] =
                data.a[(i * columns) + j] + data.b[(i * row_stride) + (j * column_stride)];
          }
        }
      });
}
#define KERNARY_LAYOUT(name, ...)                                  \
  BENCHMARK_CAPTURE(layout_beside_a_plain_loop, name, __VA_ARGS__) \
      ->UseManualTime()                                            \
      ->Unit(benchmark::kMicrosecond)
KERNARY_LAYOUT(broadcast_row, side, side, 0, 1);
KERNARY_LAYOUT(broadcast_row_of_3, count / 3, 3, 0, 1);
KERNARY_LAYOUT(broadcast_column_of_3, count / 3, 3, 1, 0);
KERNARY_LAYOUT(transposed_1024, side, side, 1, side);
KERNARY_LAYOUT(transposed_1000, 1000, 1000, 1, 1000);

/// Each call has new sizes, so it is planned afresh, while its code is compiled only once. If
/// planning is linear, the speedup is 1.
void first_cat_of_10000_beside_ten_of_1000(benchmark::State& state) {
  const Buffers data;
  const Op cat = Cache({.threads = 1}).op("cat");
  std::int64_t calls = 0;
  const auto first_cat = [&](std::int64_t tensors) {
    std::vector<TensorView> parts = {TensorView(data.a, {2 + ++calls, 3})};
    for (std::int64_t i = 1; i < tensors; ++i)
      parts.push_back(TensorView(data.a, {2 + (i % 50), 3}));
    cat(parts);
  };
  first_cat(2);
  compare(
      state, [&] { first_cat(10000); },
      [&] {
        for (int i = 0; i < 10; ++i) first_cat(1000);
      });
}
BENCHMARK(first_cat_of_10000_beside_ten_of_1000)->UseManualTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace kernary::bench
