#include <gtest/gtest-spi.h>
#include <kernary/testing.h>

#include <future>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Misses = Sandbox;

TEST_F(Misses, NameTheNearestGuardAndEachDifference) {
  const Cache cache(
      {.bundles = {bundle(
           "neg(f32[B,768]) where 1<=B<=64\nneg(f32[B,768]) where 200<=B\nneg(f16[B,4])")},
       .on_miss = OnMiss::error});
  try {
    cache.preload("neg(f32[96,768])");
    FAIL();
  } catch (const MissError& miss) {
    EXPECT_EQ(miss.nearest(), "neg(f32[B,768]) where 1<=B<=64");
    EXPECT_THAT(miss.differences(),
                ElementsAre(Difference{"self", Field::constraint, "B<=64", "sizes[0] is 96"}));
    EXPECT_THAT(miss.what(), AllOf(HasSubstr("(test.kbundle)"),
                                   HasSubstr("self: sizes[0] is 96, the guard needs B<=64")));
  }
  EXPECT_THAT([&] { cache.preload("neg(f32[8,768]{requires_grad})"); },
              Fails<MissError>(R"("ignore": ["requires_grad"])"));
  EXPECT_THAT([&] { cache.preload("neg(f64[8,768])"); },
              Fails<MissError>("dtype is f64, the guard needs f32"));
  EXPECT_THAT([&] { cache.preload("abs(f32[8])"); }, Fails<MissError>("no entry for abs"));
  EXPECT_THAT(cache.stats().misses_by_reason,
              ElementsAre(std::pair(Field::op, 1), std::pair(Field::dtype, 1),
                          std::pair(Field::requires_grad, 1), std::pair(Field::constraint, 1)));
}

TEST_F(Misses, FindTheNearestAmongThousands) {
  std::string manifest;
  for (int size = 1; size <= 3000; ++size) manifest += "neg(f32[" + std::to_string(size) + "])\n";
  EXPECT_EQ(Cache({.bundles = {bundle(manifest)}}).explain("neg(f64[2777])").guard,
            "neg(f32[2777])");
}

TEST_F(Misses, UnderErrorEvenAnArtifactAtHandIsNotUsed) {
  Cache().preload("neg(f32[2])");
  const Cache strict({.on_miss = OnMiss::error});
  strict.preload("neg(f32[2])");
  EXPECT_THAT([&] { strict.preload("neg(f32[3])"); }, Fails<MissError>("compiling is off"));
}

TEST_F(Misses, AreLoggedWithTheirCompiles) {
  std::vector<std::string> lines;
  const Cache cache({.log = [&](std::string_view line) { lines.emplace_back(line); }});
  for (const char* call : {"neg(f32[2])", "neg(f32[2])", "neg(f32[3])"}) cache.preload(call);
  EXPECT_THAT(lines, ElementsAre(HasSubstr("miss: neg(f32[2])"), HasSubstr("compiled"),
                                 HasSubstr("sizes are [3]")));
}

TEST_F(Misses, InTheBackgroundLeaveTheCallerFree) {
  // The build cannot finish until the test lets it, so an ask that waited would never return.
  std::promise<void> release;
  const Cache cache({.on_miss = OnMiss::background,
                     .log = [gate = release.get_future().share()](std::string_view line) {
                       if (line.starts_with("compiled")) gate.wait();
                     }});
  const Op neg = cache.op("neg");
  const Tensor x = make_tensor(DType::f32, {1});
  EXPECT_FALSE(neg.ready(x));
  EXPECT_THAT([&] { neg(x); }, Fails<MissError>("being built"));
  release.set_value();
  cache.wait();
  EXPECT_TRUE(neg.ready(x));
  EXPECT_THAT(values_of(neg(x)), ElementsAre(-1));
  EXPECT_EQ(cache.stats().compiles, 1);
}

TEST_F(Misses, AFailedBackgroundBuildIsThrownAtTheNextAsk) {
  write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return oops; }");
  const Cache cache({.kernels = {"f.cpp"}, .on_miss = OnMiss::background});
  const Tensor x = make_tensor(DType::f32, {1});
  EXPECT_FALSE(cache.op("f").ready(x));
  cache.wait();
  EXPECT_THAT([&] { return cache.op("f").ready(x); }, Fails<CompileError>("f.cpp:2"));
}

TEST_F(Misses, PreloadingABundleLeavesNothingToRead) {
  const Cache cache({.bundles = {bundle("neg(f32[N])\nabs(f32[1])")}, .on_miss = OnMiss::error});
  cache.preload();
  fs::resize_file("test.kbundle", 0);
  EXPECT_THAT(values_of(cache.op("abs")(cache.op("neg")(make_tensor(DType::f32, {4})))),
              ElementsAre(4));
}

using Launchers = Sandbox;

TEST_F(Launchers, TakePointersAndNumbersInTheOrderBound) {
  const TensorMeta pair(DType::f32, {2});
  const Launcher axpy = Cache().op("add").bind(pair, pair, out(pair), arg("alpha", 0.0));
  const std::array<float, 2> a = {1, 2};
  std::array<float, 3> c = {10, 20, 30};
  axpy(a.data(), c.data(), c.data(), 0.5);
  EXPECT_THAT(c, ElementsAre(6, 12, 30));
  axpy(a.data(), a.data(), c.data(), 2);
  EXPECT_THAT(c, ElementsAre(3, 6, 30));

  EXPECT_THAT([&] { axpy(a.data(), a.data(), c.data()); },
              Fails("4 values (self, other, out, alpha)"));
  EXPECT_THAT([&] { axpy(a.data(), 1.0, c.data(), 1.0); }, Fails("a pointer for other"));
  EXPECT_THAT([&] { axpy(c.data(), c.data(), a.data(), 1.0); }, Fails("writable memory for out"));
  EXPECT_THAT([&] { axpy(a.data(), &c[0], &c[1], 1.0); }, Fails("partly overlaps"));
  EXPECT_THAT(c, ElementsAre(3, 6, 30));
  EXPECT_THAT([&] { return Cache().op("neg").bind(pair); }, Fails("needs out"));
}

TEST_F(Launchers, KeepToTheValueThatTheirGuardFixes) {
  const TensorMeta one(DType::f32, {1});
  const Launcher twice =
      Cache({.bundles = {bundle("mul(f32[1], 2, out=f32[1])")}, .on_miss = OnMiss::error})
          .op("mul")
          .bind(one, 2, out(one));
  float value = 4;
  twice(&value, 2, &value);
  EXPECT_EQ(value, 8);
  EXPECT_THAT([&] { twice(&value, 3, &value); }, Fails("just one value of other"));
}

using TestKit = Sandbox;

template <class Matcher>
std::string explanation(const std::string& call, const Matcher& matcher) {
  ::testing::StringMatchResultListener listener;
  EXPECT_FALSE(::testing::ExplainMatchResult(matcher, call, &listener));
  return listener.str();
}

TEST_F(TestKit, FailuresShowTheDifferences) {
  EXPECT_THAT(explanation("neg(f64[7])", testing::MatchesGuard("neg(f32[N])")),
              HasSubstr("dtype is f64, the guard needs f32"));
  EXPECT_THAT(explanation("neg(f64[7])", testing::MissesOn("neg(f32[N])", Field::sizes)),
              HasSubstr("dtype is f64"));
  EXPECT_THAT(explanation("neg(f32[7])", testing::MissesOn("neg(f32[N])", Field::sizes)),
              HasSubstr("which matches"));
}

TEST_F(TestKit, TakesLiveTensors) {
  const Tensor x = make_tensor(DType::bf16, {1, 2});
  EXPECT_THAT(testing::call("add", x, x, arg("alpha", 2), out(x)),
              testing::MatchesGuard("add(bf16[N], bf16[N], alpha=int, out=bf16[N])"));
}

TEST_F(TestKit, ChecksCoverageForEveryTargetWithNoCompiler) {
  bundle("neg(f32[N]) where N<=8\nabs(f32[N])", "v4", {"--target", "x86-64-v4"});
  bundle("neg(f32[N]) where N<=8", "arm", {"--target", "aarch64"});
  ASSERT_EQ(kernary({"merge", "v4", "arm", "-o", "both"}).status, 0);
  uninstall_compilers();
  write("calls", "neg(f32[0]) # a comment\n\nneg(f32[8])\n");
  EXPECT_THAT("neg(f32[7])", testing::IsCoveredBy("both"));
  EXPECT_THAT([] { testing::uncovered("both", {}); }, Fails("prove nothing"));
  EXPECT_THAT(testing::read_calls("calls"),
              AllOf(::testing::SizeIs(2), testing::IsCoveredBy("both")));
  EXPECT_THAT(explanation("neg(f32[9])", testing::IsCoveredBy("both")),
              HasSubstr("the guard needs N<=8"));
  EXPECT_THAT(explanation("abs(f32[9])", testing::IsCoveredBy("both")),
              HasSubstr("not covered for aarch64\n"));
  EXPECT_THAT(explanation("neg(f32[2]@cuda)", testing::IsCoveredBy("both")),
              HasSubstr("device is cuda:0"));
}

TEST_F(TestKit, AScopeFailsIfAnythingCompiles) {
  const auto call = [] {
    const testing::ExpectNoCompiles scope;
    Cache().preload("neg(f32[2])");
  };
  EXPECT_NONFATAL_FAILURE(call(), "neg(f32[2])");
  call();
}

TEST_F(Misses, ASweepInTheBackgroundCostsFewCompiles) {
  const Cache cache({.on_miss = OnMiss::background});
  for (std::int64_t width = 1; width <= 64; ++width) {
    static_cast<void>(cache.op("add").ready(TensorMeta(DType::f32, {64, width}),
                                            TensorMeta(DType::f32, {width})));
  }
  cache.wait();
  EXPECT_EQ(cache.stats().compiles, 6);
}

TEST_F(Launchers, PreferAGuardThatLeavesTheirNumbersFree) {
  const TensorMeta one(DType::f32, {1});
  const Cache cache(
      {.bundles = {bundle("mul(f32[1], 2, out=f32[1])\nmul(f32[N], int, out=f32[N])")},
       .on_miss = OnMiss::error});
  float value = 4;
  cache.op("mul").bind(one, 2, out(one))(&value, 3, &value);
  EXPECT_EQ(value, 12);
}

TEST_F(Launchers, RefuseAPointerToAnotherDtype) {
  const TensorMeta one(DType::f32, {1});
  const Launcher neg = Cache().op("neg").bind(one, out(one));
  float value = 4;
  double wide = 4;
  EXPECT_THAT([&] { neg(&value, &wide); }, Fails("f32 for out, not f64"));
  neg(static_cast<const void*>(&value), static_cast<void*>(&value));
  EXPECT_EQ(value, -4);
}

}  // namespace
}  // namespace kernary::test
