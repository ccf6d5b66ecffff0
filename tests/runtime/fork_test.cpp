#include <future>
#include <thread>

#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

using Forks = GatedCompilers;

constexpr std::int64_t enough_for_threads = 1'000'000;

/// What every child must be able to do with the cache that it inherits, down to destroying it.
int hit_miss_and_launch(std::optional<Cache>& cache) {
  cache->preload("neg(i32[3])");
  expect_to_negate(*cache);
  expect_to_negate(*cache, enough_for_threads);
  cache->preload("abs(f32[1])");
  EXPECT_THAT(values_of(cache->op("abs")(make_tensor(DType::f32, {-4}))), ElementsAre(4));
  cache->wait();
  cache.reset();
  return 0;
}

void expect_clean_exit(Child& child) {
  const Output output = child.finish();
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.err, "");
}

TEST_F(Forks, AfterAThreadedLaunch) {
  open_the_gate();
  std::optional<Cache> cache = Cache();
  expect_to_negate(*cache, enough_for_threads);
  Child child([&] { return hit_miss_and_launch(cache); });
  expect_clean_exit(child);
  cache->preload("neg(f64[1])");
  EXPECT_EQ(read("starts").size(), 2) << "each keeps to a compiler of its own";
}

TEST_F(Forks, DuringACompileOnAnotherThread) {
  std::optional<Cache> cache = Cache();
  const std::jthread compiling([&] { expect_to_negate(*cache); });
  await_compilers(1);
  Child child([&] { return hit_miss_and_launch(cache); });
  open_the_gate();
  expect_clean_exit(child);
}

TEST_F(Forks, DuringABackgroundBuild) {
  std::optional<Cache> cache = Cache({.on_miss = OnMiss::background});
  const TensorMeta call(DType::i32, {3});
  EXPECT_FALSE(cache->op("neg").ready(call));
  await_compilers(1);
  Child child([&] {
    static_cast<void>(cache->op("neg").ready(call));
    cache->wait();
    EXPECT_TRUE(cache->op("neg").ready(call));
    return hit_miss_and_launch(cache);
  });
  open_the_gate();
  expect_clean_exit(child);
}

TEST_F(Forks, AtAnyMomentOfOtherThreadsMisses) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a child can inherit a held lock of AddressSanitizer's own allocator";
#endif
  open_the_gate();
  std::optional<Cache> cache = Cache();
  std::atomic<std::int64_t> size = 100;
  const auto keep_missing = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) expect_to_negate(*cache, ++size);
  };
  const std::jthread first(keep_missing);
  const std::jthread second(keep_missing);
  for (int i = 0; i < 12; ++i) {
    Child child([&] { return hit_miss_and_launch(cache); });
    expect_clean_exit(child);
  }
}

TEST_F(Forks, WhatAChildStoresSurvivesItsParentsClosing) {
  open_the_gate();
  std::optional<Cache> cache = Cache();
  expect_to_negate(*cache);
  // A child that only believed it held SQLite's locks would write to a log that has been deleted.
  Child child([&] {
    expect_to_negate(*cache, 4);
    write("opened", "");
    await([] { return fs::exists("closed"); });
    expect_to_negate(*cache, 5);
    return 0;
  });
  await([] { return fs::exists("opened"); });
  expect_to_negate(*cache, 6);
  cache.reset();
  write("closed", "");
  expect_clean_exit(child);
  EXPECT_TRUE(Cache().explain("neg(i32[5])").hit);
}

TEST_F(Forks, AreNotHeldUpByAHostsLog) {
  open_the_gate();
  std::promise<void> logging;
  std::promise<void> forked;
  const Cache cache({.log = [&](std::string_view line) {
    if (!line.starts_with("miss")) return;
    logging.set_value();
    forked.get_future().wait();
  }});
  const std::jthread missing([&] { expect_to_negate(cache); });
  logging.get_future().wait();
  Child child([] { return 0; });
  forked.set_value();
  expect_clean_exit(child);
}

}  // namespace
}  // namespace kernary::test
