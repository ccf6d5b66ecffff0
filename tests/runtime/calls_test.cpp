#include <sys/mman.h>

#include <numeric>

#include "tests/support/allocations.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Calls : public Sandbox {
 protected:
  Calls() { std::iota(numbers.begin(), numbers.end(), 0.0F); }

  TensorView slice(std::int64_t start, std::int64_t count, std::int64_t stride = 1) {
    return {&numbers.at(start), {count}, {.strides = {stride}}};
  }

  std::vector<float> numbers = std::vector<float>(5000);
  Cache cache;
  Op add = cache.op("add");
  Op neg = cache.op("neg");
};

TEST_F(Calls, ListsOnTwoDevicesAreRefusedOneResultBeforeAnyRuns) {
  int allocations = 0;
  const Cache counting({.allocator = [&](std::size_t bytes, Device) {
    ++allocations;
    return std::make_shared<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
  }});
  const std::array list = {slice(0, 3),
                           TensorView(numbers.data(), {3}, {.device = Device::meta()})};
  EXPECT_THAT([&] { counting.op("foreach_mul")(list, 2); }, Fails("2 outputs", "run_all"));
  EXPECT_EQ(allocations, 0);
  EXPECT_EQ(counting.op("foreach_mul").run_all(list, 2).size(), 2);
}

TEST_F(Calls, CompileOnceThenReuseOrHit) {
  const TensorView a(numbers.data(), {2, 3});
  EXPECT_THAT(values_of(add(a, a)), ElementsAre(0, 2, 4, 6, 8, 10));
  EXPECT_EQ(add(a, a).data<float>()[5], 10);
  add(slice(0, 9), slice(0, 9));
  const Stats stats = cache.stats();
  EXPECT_EQ(stats.hits, 1);
  EXPECT_EQ(stats.misses, 2);
  EXPECT_EQ(stats.compiles, 1);
  EXPECT_THAT(stats.misses_by_reason,
              ElementsAre(std::pair(Field::op, 1), std::pair(Field::rank, 1)));
  EXPECT_TRUE(Cache().op("add").explain(a, a).hit);
}

TEST_F(Calls, AThousandScalarsAreOneCompileAndOneEntry) {
  for (int alpha = 0; alpha < 1000; ++alpha) {
    ASSERT_EQ(add(slice(1, 1), slice(2, 1), arg("alpha", alpha + 0.5)).data<float>()[0],
              2 + (2 * alpha));
  }
  EXPECT_EQ(cache.stats().compiles, 1);
  EXPECT_EQ(kernary({"ls", "--json"}).json_lines().size(), 1);
}

TEST_F(Calls, AHitAllocatesNothing) {
  const auto round = [&] {
    for (std::int64_t size = 1; size < 50; ++size)
      add(slice(0, size), slice(0, size), arg("alpha", size), out(slice(100, size)));
  };
  round();
  const std::int64_t before = allocations_made();
  round();
  EXPECT_EQ(allocations_made(), before);
}

TEST_F(Calls, AssumeNoAlignment) {
  neg(slice(0, 1024));
  const Tensor result = neg(slice(1, 1024));
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(result.data<float>()[i], -1 - i);
  EXPECT_EQ(cache.stats().hits, 1);
}

TEST_F(Calls, OutMayBeAnInputOrLieBetweenItsElements) {
  neg(slice(0, 3), out(slice(100, 3)));
  neg(slice(1, 3), out(slice(1, 3)));
  EXPECT_THAT(values_of(slice(0, 5)), ElementsAre(0, -1, -2, -3, 4));
  neg(slice(10, 3, 2), out(slice(11, 3, 2)));
  EXPECT_THAT(values_of(slice(10, 6)), ElementsAre(10, -10, 12, -12, 14, -14));
}

TEST_F(Calls, AnOutThatPartlyOverlapsIsRefusedUntouched) {
  neg(slice(0, 4), out(slice(100, 4)));
  const std::vector<float> before = numbers;
  for (const int start : {7, 9, 11, 13}) {
    EXPECT_THAT([&] { neg(slice(10, 4), out(slice(start, 4))); },
                Fails("out partly overlaps self"));
  }
  EXPECT_THAT([&] { add(slice(0, 4), slice(0, 1), out(slice(0, 4))); },
              Fails("out partly overlaps other"));
  const TensorView transposed(numbers.data(), {2, 2}, {.strides = {1, 2}});
  EXPECT_THAT([&] { neg(transposed, out(TensorView(numbers.data(), {2, 2}))); },
              Fails("partly overlaps"));
  EXPECT_THAT([&] { neg(slice(0, 4), out(slice(100, 4, 0))); }, Fails("overlaps itself"));
  EXPECT_EQ(numbers, before);
}

TEST_F(Calls, RefuseMemoryThatCannotBeUsed) {
  const TensorView constant(std::as_const(numbers).data(), {4});
  EXPECT_THAT([&] { neg(slice(8, 4), out(constant)); }, Fails("read-only"));
  EXPECT_THAT([&] { neg(slice(8, 4), arg("out", constant)); }, Fails("read-only"));
  EXPECT_THAT([&] { neg(TensorMeta(DType::f32, {4})); }, Fails("null"));
  EXPECT_THAT([&] { return neg(constant).data<double>(); }, Fails("holds f32, not f64"));
  EXPECT_THAT([&] { add(constant, UINT64_MAX); }, Fails("overflows"));
}

TEST_F(Calls, ALauncherTellsEveryDtypeApart) {
  const TensorMeta one(DType::u64, {1}, {.device = Device::meta()});
  const TensorMeta small(DType::f8e5m2, {1}, {.device = Device::meta()});
  const Launcher copy = cache.op("copy").bind(one, out(small));
  std::uint64_t wide = 0;
  bool flag = false;
  copy(&wide, static_cast<void*>(&flag));
  EXPECT_THAT([&] { copy(&wide, &flag); }, Fails("pointer to f8e5m2", "not bool"));
  EXPECT_THAT([&] { copy(&flag, static_cast<void*>(&flag)); }, Fails("pointer to u64"));
}

TEST_F(Calls, EmptyAndMetaCallsRunNothing) {
  EXPECT_EQ(neg(TensorMeta(DType::f32, {0, 3})).numel(), 0);
  const TensorMeta meta(DType::i8, {1 << 20, 1 << 20}, {.device = Device::meta()});
  const Tensor planned = add(meta, 0.5);
  EXPECT_EQ(to_string(planned), "f32[1048576,1048576]@meta");
  EXPECT_EQ(planned.data(), nullptr);
}

TEST_F(Calls, ReachPast32BitOffsets) {
  constexpr std::int64_t far = std::int64_t{1} << 31;
  void* mapping = ::mmap(nullptr, (4 * far) + 4, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  auto* sparse = static_cast<float*>(mapping);
  sparse[0] = 1;
  sparse[far] = 2;
  EXPECT_THAT(values_of(neg(TensorView(sparse, {2}, {.strides = {far}}))), ElementsAre(-1, -2));

  auto* bytes = static_cast<std::uint8_t*>(mapping) + 4;
  bytes[far] = 7;
  const TensorView row(bytes, {far + 1});
  add(row, 1, out(row));
  EXPECT_THAT((std::array{bytes[0], bytes[far - 1], bytes[far], bytes[far + 1]}),
              ElementsAre(1, 1, 8, 0));
  ::munmap(mapping, (4 * far) + 4);
}

TEST_F(Calls, ASweepOfSizesCostsFewCompiles) {
  // Four widths are built in. One kernel serves the width 1, and one all the others.
  constexpr int most = 6;
  const auto compiles_to_sweep = [](const char* dir, auto call) {
    const Cache fresh({.dir = dir});
    for (std::int64_t size = 1; size <= 4096; size += size < 40 ? 1 : 97)
      call(fresh.op("add"), size);
    return fresh.stats().compiles;
  };
  const auto meta = [](Ints sizes, Ints strides = {}) {
    return make_tensor(TensorMeta(DType::f32, sizes, {.strides = strides}));
  };
  EXPECT_LE(compiles_to_sweep("rows",
                              [&](const Op& op, std::int64_t n) { op(meta({64, n}), meta({n})); }),
            most);
  EXPECT_LE(compiles_to_sweep("batches",
                              [&](const Op& op, std::int64_t n) { op(meta({n, 3}), meta({3})); }),
            most);
  EXPECT_LE(compiles_to_sweep(
                "columns", [&](const Op& op, std::int64_t n) { op(meta({64, n}), meta({64, 1})); }),
            most);
  EXPECT_LE(compiles_to_sweep(
                "turned",
                [&](const Op& op, std::int64_t n) { op(meta({64, n}), meta({64, n}, {1, 64})); }),
            most);
}

TEST_F(Calls, ASweepOverManyProcessesStopsCompilingToo) {
  std::uint64_t compiles = 0;
  for (int width = 2; width < 12; ++width) {
    const Cache fresh;
    fresh.preload("add(f32[64," + std::to_string(width) + "], f32[" + std::to_string(width) + "])");
    compiles += fresh.stats().compiles;
  }
  EXPECT_EQ(compiles, 5);  // Four widths, and the general kernel.
}

TEST_F(Calls, MemoryStaysBoundedUnderEndlessNewShapes) {
  const Op op = Cache({.bundles = {bundle("neg(f32[N])")}}).op("neg");
  const auto alive_after = [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t size = first; size < last; ++size)
      EXPECT_TRUE(op.ready(TensorMeta(DType::f32, {size})));
    return allocations_alive();
  };
  const std::int64_t when_full = alive_after(1, 12'000);
  EXPECT_LT(alive_after(12'000, 24'000), when_full + 500);
}

TEST_F(Calls, GoOnFromMemoryIfTheCacheCannotBeWritten) {
  write("file", "");
  const Cache homeless({.dir = "file/cache"});
  ::testing::internal::CaptureStderr();
  for (const int count : {2, 3}) EXPECT_EQ(values_of(homeless.op("neg")(slice(1, count)))[1], -2);
  EXPECT_EQ(std::ranges::count(::testing::internal::GetCapturedStderr(), '\n'), 1);
  EXPECT_EQ(homeless.stats().compiles, 1);
}

TEST_F(Calls, ADamagedArtifactIsBuiltAgain) {
  neg(slice(1, 2));
  execute_sql("cache/cache-v2.sqlite", "UPDATE artifacts SET image = zeroblob(length(image))");
  for (const int compiles : {1, 0}) {
    const Cache later;
    EXPECT_THAT(values_of(later.op("neg")(slice(1, 2))), ElementsAre(-1, -2));
    EXPECT_EQ(later.stats().compiles, compiles);
  }
}

using CallsDeathTest = Sandbox;

TEST_F(CallsDeathTest, WorkFromAStaticDestructor) {
  const auto use = [] {
    const TensorMeta negated(DType::f32, {2}, {.keys = DispatchKeySet{"CPU", "Negative"}});
    Cache({.record = "calls"}).preload("neg(" + to_string(negated) + ")");
  };
  // Registered before the library's statics are first used, so it runs after they would be gone.
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  EXPECT_EXIT((static_cast<void>(std::atexit(use)), use(), std::exit(0)),
              ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace kernary::test
