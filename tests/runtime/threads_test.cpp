#include <cfenv>
#include <numeric>
#include <thread>

#include "runtime/backends/cpu/thread_pool.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Threads = Sandbox;

template <class Work>
void on_threads(int count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

bool negates(const Op& neg, std::int64_t count) {
  std::vector<std::int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor result = neg(TensorView(numbers.data(), {count}));
  return std::ranges::equal(numbers, std::span(result.data<std::int32_t>(), count), {},
                            std::negate());
}

TEST_F(Threads, ShareOneCompileAndCountEveryCall) {
  const Cache cache;
  for (int wave = 0; wave < 2; ++wave) {
    on_threads(8, [&](int thread) {
      for (int i = 0; i < 40; ++i)
        EXPECT_TRUE(negates(cache.op("neg"), i % 10 == 0 ? 100'000 : 1 + thread + (i % 5)));
    });
  }
  const Stats stats = cache.stats();
  EXPECT_EQ(stats.compiles, 1);
  EXPECT_EQ(stats.hits + stats.misses, 2 * 8 * 40);
}

TEST_F(Threads, ShareABundleALauncherAndARecording) {
  const Cache cache({.bundles = {bundle("neg(i32[N])\nneg(i32[N], out=i32[N])")},
                     .on_miss = OnMiss::error,
                     .record = "calls"});
  const TensorMeta one(DType::i32, {1});
  const Launcher launcher = cache.op("neg").bind(one, out(one));
  on_threads(8, [&](int thread) {
    for (int count = 1; count <= 50; ++count) {
      EXPECT_TRUE(negates(cache.op("neg"), count));
      int negated = 0;
      launcher(&thread, &negated);
      EXPECT_EQ(negated, -thread);
    }
  });
  EXPECT_EQ(std::ranges::count(read("calls"), '\n'), 51);
}

TEST_F(Threads, ThePoolDoesEachUnitOnce) {
  on_threads(3, [](int) {
    for (std::int64_t count = 2; count < 30'000; count += 1 + (count / 8)) {
      std::vector<char> visits(count);
      const KernaryOperand operand{visits.data()};
      const KernaryKernel visit = [](const KernaryOperand* operands, const std::int64_t*,
                                     std::int64_t begin, std::int64_t end) {
        for (; begin < end; ++begin) ++static_cast<char*>(operands->pointer)[begin];
      };
      const ParallelFor none;
      cpu::ThreadGroup threads(none, 64);
      for (char launch = 1; launch <= 3; ++launch) {
        threads.run({visit, &operand, nullptr, count, 1});
        EXPECT_EQ(std::ranges::count(visits, launch), count);
      }
    }
  });
}

TEST_F(Threads, AllWorkInTheCallersFloatingPointMode) {
  const ParallelFor on_a_thread = [](std::int64_t count, std::int64_t, const auto& work) {
    std::jthread([&] {
      std::fesetround(FE_TOWARDZERO);
      work(0, count);
      EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
    }).join();
  };
  constexpr std::int64_t count = 1 << 20;
  const std::vector<float> ones(count, 1);
  for (const ParallelFor& parallel_for : {ParallelFor(), on_a_thread}) {
    const Op add = Cache({.parallel_for = parallel_for}).op("add");
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST, FE_UPWARD}) {
      std::fesetround(mode);
      const Tensor sums = add(TensorView(ones.data(), {count}), 1e-10);
      std::fesetround(FE_TONEAREST);
      EXPECT_EQ(std::count(sums.data<float>(), sums.data<float>() + count, 1),
                mode == FE_UPWARD ? 0 : count);
    }
  }
}

TEST_F(Threads, TheCapLeavesTheProcessWithNoMore) {
  set_env("KERNARY_NUM_THREADS", "1");
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  std::thread([] {}).join();  // ThreadSanitizer adds one of its own to the first.
  const auto before = threads();
  EXPECT_TRUE(negates(Cache().op("neg"), 1'000'000));
  EXPECT_LE(threads(), before);
  set_env("KERNARY_NUM_THREADS", "many");
  EXPECT_THAT([] { Cache(); }, Fails("KERNARY_NUM_THREADS"));
}

TEST_F(Threads, TheHostCanSupplyMemoryAndThreadsAndCallBackIn) {
  std::vector<std::size_t> sizes;
  std::int64_t units = 0;
  std::optional<Op> neg;
  const Cache cache({.bundles = {bundle("neg(i32[N])")},
                     .allocator =
                         [&](std::size_t bytes, Device) {
                           sizes.push_back(bytes);
                           return std::shared_ptr<void>(
                               std::make_shared<std::int32_t[]>(bytes / 4));  // NOLINT(*-c-arrays)
                         },
                     .parallel_for =
                         [&](std::int64_t count, std::int64_t, const auto& work) {
                           // Enough new calls to push the running one out of this thread's table.
                           for (int size = 1; size < 20'000; ++size)
                             EXPECT_TRUE(neg->ready(TensorMeta(DType::i32, {size})));
                           work(0, units = count);
                         }});
  neg = cache.op("neg");
  EXPECT_TRUE(negates(*neg, 100'000));
  EXPECT_THAT(sizes, ElementsAre(400'000));
  EXPECT_EQ(units, 100'000);
}

TEST_F(Threads, AnOpAndItsResultOutliveTheirCache) {
  const Tensor result = Cache().op("neg")(make_tensor(DType::f32, {1}));
  const Op neg = Cache().op("neg");
  EXPECT_THAT(values_of(neg(result)), ElementsAre(1));
}

}  // namespace
}  // namespace kernary::test
