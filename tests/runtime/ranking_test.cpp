#include <fmt/format.h>
#include <kernary/profiler.h>

#include <numeric>
#include <random>

#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

/// A short inner loop runs faster with its length built in, so such a call has two kernels.
constexpr const char* wide_call = "add(f32[100,300], f32[300])";
constexpr const char* narrow_call = "add(f32[100,3], f32[3])";

void expect_to_add_narrow_rows(const Cache& cache) {
  std::vector<float> rows(300);
  std::iota(rows.begin(), rows.end(), 0.0F);
  const std::vector<double> sums = values_of(
      cache.op("add")(TensorView(rows.data(), {100, 3}), make_tensor(DType::f32, {10, 20, 30})));
  ASSERT_EQ(sums.size(), rows.size());
  for (std::size_t i = 0; i < sums.size(); ++i) ASSERT_EQ(sums[i], i + (10 * (i % 3 + 1)));
}

using Upgrades = GatedCompilers;

TEST_F(Upgrades, ACachedKernelServesWhileABetterOneBuilds) {
  open_the_gate();
  Cache().preload(wide_call);
  fs::remove("open");
  const Cache cache;
  expect_to_add_narrow_rows(cache);  // It would never return if it waited for the compiler.
  EXPECT_EQ(cache.stats().compiles, 0);
  open_the_gate();
  cache.wait();
  EXPECT_EQ(cache.stats().upgrades, 1);
  expect_to_add_narrow_rows(cache);

  const Cache later;
  expect_to_add_narrow_rows(later);
  later.wait();
  EXPECT_EQ(later.stats().compiles, 0);
  EXPECT_EQ(later.stats().misses, 0);
}

TEST_F(Upgrades, OneThatAProcessLeftUndoneIsMadeByTheNext) {
  open_the_gate();
  Cache().preload(wide_call);
  fs::remove("open");
  expect_to_add_narrow_rows(Cache());  // Nor does its end wait for the compiler.
  open_the_gate();
  const Cache next;
  expect_to_add_narrow_rows(next);
  next.wait();
  EXPECT_EQ(next.stats().misses, 0);
  EXPECT_EQ(next.stats().upgrades, 1);
}

TEST_F(Upgrades, OneThatIsPendingAtAForkReachesTheChild) {
  open_the_gate();
  Cache().preload(wide_call);
  fs::remove("open");
  const Cache cache;
  const auto kernel_in_use = [&] {
    const Profiler profiler;
    expect_to_add_narrow_rows(cache);
    return profiler.ops().at(0).launches.at(0).artifact;
  };
  const std::string provisional = kernel_in_use();
  Child child([&] {
    open_the_gate();
    kernel_in_use();
    cache.wait();
    return kernel_in_use() == provisional ? 1 : 0;
  });
  EXPECT_EQ(child.finish().status, 0);
}

using Ranking = Sandbox;

TEST_F(Ranking, ABetterKernelTakesOverFromOneThatAThreadRemembers) {
  const Cache cache;
  cache.preload(wide_call);
  expect_to_add_narrow_rows(cache);
  cache.wait();
  // Only a call that is looked up again can notice that its entries have gone.
  ASSERT_EQ(kernary({"clear"}).status, 0);
  const std::uint64_t misses = cache.stats().misses;
  expect_to_add_narrow_rows(cache);
  EXPECT_EQ(cache.stats().misses, misses + 1);
  EXPECT_EQ(cache.stats().compiles, 2);
}

TEST_F(Ranking, WithOneThreadOnlyARepeatedCallIsUpgraded) {
  const Cache cache({.threads = 1});
  cache.preload(wide_call);
  const std::vector<std::string> threads = names_in("/proc/self/task");
  expect_to_add_narrow_rows(cache);
  EXPECT_EQ(names_in("/proc/self/task"), threads);
  expect_to_add_narrow_rows(cache);
  await([&] { return cache.stats().upgrades == 1; });
}

TEST_F(Ranking, TheTighterGuardWinsWhateverItsSource) {
  Cache().preload(narrow_call);
  const Cache loose({.bundles = {bundle("add(f32[A,B], f32[B])", "loose")}});
  EXPECT_THAT(loose.explain(narrow_call).origin, HasSubstr("cache-v2.sqlite"));
  EXPECT_EQ(loose.explain(wide_call).origin, "loose");
  const Cache exact({.bundles = {"loose", bundle("add(f32[100,3], f32[3], alpha=int)", "exact")}});
  EXPECT_EQ(exact.explain(narrow_call).origin, "exact");
}

TEST_F(Ranking, EachOfManyStridesAndIntegersFindsItsOwnEntry) {
  const auto call = [](int stride, int dim) {
    return fmt::format("sum(f32[2,3,4]@meta{{strides=[{},4,1]}}, dim=[{}])", stride, dim);
  };
  std::string manifest;
  for (int stride = 13; stride < 60; stride += 2) {
    for (const int dim : {0, 2}) manifest += call(stride, dim) + "\n";
  }
  const Cache bundled({.dir = "empty", .bundles = {bundle(manifest)}});
  const Cache cached;
  for (int stride = 13; stride < 60; stride += 2) {
    for (const int dim : {0, 2}) cached.preload(call(stride, dim));
  }
  for (const Cache* cache : {&bundled, &cached}) {
    for (int stride = 13; stride < 60; ++stride) {
      for (const int dim : {0, 1, 2}) {
        const Explanation found = cache->explain(call(stride, dim));
        EXPECT_EQ(found.hit, stride % 2 == 1 && dim != 1) << found.call;
        EXPECT_EQ(found.guard == found.call, found.hit) << found.call;
      }
    }
  }
}

using NearestGuard = Sandbox;

TEST_F(NearestGuard, HasAnotherSizeRatherThanAnotherDtype) {
  const Cache cache({.bundles = {bundle("add(i32[A,6], i32[A,6])\nadd(i64[A,B], i64[A,B])")}});
  EXPECT_THAT(cache.explain("add(i32[2,9], i32[2,9])").guard, HasSubstr("i32[A,6]"));
}

TEST_F(NearestGuard, IsTheOneThatAPlainSearchFinds) {
  std::mt19937 random(7);
  const auto call = [](int size) { return fmt::format("neg(f32[{}]@meta)", size); };
  const Cache cached;
  std::vector<int> sizes;
  std::string manifest;
  for (int i = 0; i < 300; ++i) {
    sizes.push_back(4 * static_cast<int>(1 + random() % 5000));
    manifest += call(sizes.back()) + "\n";
    cached.preload(call(sizes.back()));
  }
  const Cache bundled({.dir = "empty", .bundles = {bundle(manifest)}});
  for (int i = 0; i < 20; ++i) {
    const int size =
        4 * static_cast<int>(random() % 5000) + 1;  // No two are as near as each other.
    const int nearest =
        std::ranges::min(sizes, {}, [&](int each) { return std::abs(each - size); });
    EXPECT_EQ(cached.explain(call(size)).guard, call(nearest));
    EXPECT_EQ(bundled.explain(call(size)).guard, call(nearest));
  }
}

using Fallback = Sandbox;

TEST_F(Fallback, ServesWhatExistsAndCompilesNothing) {
  Cache().preload("abs(f32[3])");
  const Cache cache({.bundles = {bundle("neg(f32[3])")}, .on_miss = OnMiss::fallback});
  const Tensor x = make_tensor(DType::f32, {1, -2, 3});
  EXPECT_THAT(values_of(cache.op("abs")(cache.op("neg")(x))), ElementsAre(1, 2, 3));
  EXPECT_FALSE(cache.op("exp").ready(x));
  EXPECT_THAT([&] { cache.op("exp")(x); }, Fails<MissError>("compiling is off"));
  cache.wait();
  EXPECT_EQ(cache.stats().compiles, 0);
}

TEST_F(Fallback, RemembersAndRecordsEachDistinctMiss) {
  const auto ready_calls = [](const Cache& cache) {
    int ready = 0;
    for (int round = 0; round < 10; ++round) {
      for (const char* op : {"neg", "abs"}) {
        for (const int size : {2, 3}) ready += cache.op(op).ready(TensorMeta(DType::f32, {size}));
      }
    }
    return ready;
  };
  const Cache before({.on_miss = OnMiss::fallback, .record = "calls.txt"});
  EXPECT_EQ(ready_calls(before), 0);
  EXPECT_EQ(before.stats().misses, 4);
  EXPECT_EQ(
      ready_calls(Cache({.bundles = {bundle(read("calls.txt"))}, .on_miss = OnMiss::fallback})),
      40);
}

TEST_F(Fallback, AMissOfOneNumberIsNoMissOfAnother) {
  const Cache cache({.bundles = {bundle("mul(f32[1], 2)")}, .on_miss = OnMiss::fallback});
  const TensorMeta one(DType::f32, {1});
  EXPECT_FALSE(cache.op("mul").ready(one, 3));
  EXPECT_TRUE(cache.op("mul").ready(one, 2));
}

}  // namespace
}  // namespace kernary::test
