#include <nlohmann/json.hpp>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Sums in two launches. With a BLOCK of 5 it drops elements.
constexpr const char* blocked_sum = R"(
#pragma kernary general total(f32[N] x) -> f32[] tune(BLOCK = 4 | 16 | 5) \
    scratch(f32[ceil_div(N, BLOCK)] parts) \
    body(sum_block<BLOCK>(parts, x, b)) over(b < ceil_div(N, BLOCK)) \
    body(sum_parts(out, parts)) over()
template <int block>
void sum_block(auto parts, auto x, i64 b) {
  f32 sum = 0;
  for (i64 i = b * block; i < min(b * block + (block & -2), x.size(0)); ++i) sum += x(i);
  parts(b) = sum;
}
void sum_parts(auto out, auto parts) {
  f32 sum = 0;
  for (i64 b = 0; b < parts.size(0); ++b) sum += parts(b);
  out() = sum;
}
#pragma kernary graph doubled(f32[N] x) -> y
{
  y = mul(total(x), 2)
})";

class Tune : public Sandbox {
 protected:
  Tune() { write("ops.cpp", blocked_sum); }

  static Output precompile() {
    return kernary({"precompile", "calls.txt", "-o", "b", "--kernels", "ops.cpp"});
  }
  static std::string shown(const std::string& call) {
    return kernary({"show", call, "--bundle", "b"}).out;
  }
};

TEST_F(Tune, LeavesOutAScheduleThatGivesOtherResults) {
  write("calls.txt", "total(f32[N])\nneg(f32[N])\n");
  write("examples.txt", "total(f32[1000])\n");
  const Output output = kernary(
      {"tune", "calls.txt", "--examples", "examples.txt", "--kernels", "ops.cpp", "--json"});
  EXPECT_EQ(output.status, 1) << output.err;
  const auto calls = nlohmann::json::parse(output.out)["calls"];
  EXPECT_THAT(calls[0]["wrong"], ElementsAre("steps(BLOCK=5)"));
  EXPECT_THAT(calls[1]["skipped"].get<std::string>(), HasSubstr("no example call"));
  EXPECT_THAT(read("calls.tuning"), Not(HasSubstr("BLOCK=5")));
}

TEST_F(Tune, ChoicesGoIntoTheBundleForOpsAndForGroupsOfAGraph) {
  write("calls.txt", "total(f32[N])\ndoubled(f32[N])\n");
  write("examples.txt", "doubled(f32[99])\n");
  const Output output = kernary(
      {"tune", "calls.txt", "--examples", "examples.txt", "--kernels", "ops.cpp", "--json"});
  const std::string group = nlohmann::json::parse(output.out)["calls"].back()["call"];
  write("calls.tuning",
        "native | steps(BLOCK=16) | total(f32[N])\nnative | steps(BLOCK=16) | " + group);
  ASSERT_EQ(precompile().status, 0);
  EXPECT_THAT(shown("total(f32[7])"), HasSubstr("steps(BLOCK=16)"));
  EXPECT_THAT(shown("doubled(f32[7])"), HasSubstr("steps(BLOCK=16)"));
  const Cache cache({.bundles = {"b"}, .on_miss = OnMiss::error});
  for (const std::size_t count : {1, 16, 1001}) {
    const std::vector<float> ones(count, 1);
    const TensorView x(ones.data(), {std::ssize(ones)});
    EXPECT_THAT(values_of(cache.op("total")(x)), ElementsAre(count));
    EXPECT_THAT(values_of(cache.op("doubled")(x)), ElementsAre(2 * count));
  }
}

TEST_F(Tune, EveryScheduleOfABuiltInGivesItsResultsAndOtherTargetsAreKept) {
  write("calls.txt",
        "add(f32[301,203], f32[301,203]{strides=[1,301]}, alpha=float)\nexp(f16[70001])\n"
        "sum(f32[99,1500], 0)\nsoftmax(f32[99,700], 0)\n");
  const std::string kept = "aarch64 | rows(non_temporal) | neg(f32[N])\n";
  write("calls.tuning", kept);
  const Output output = kernary({"tune", "calls.txt"});
  EXPECT_EQ(output.status, 0) << output.out << output.err;
  EXPECT_THAT(read("calls.tuning"), HasSubstr(kept));
  EXPECT_EQ(precompile().status, 0);
}

TEST_F(Tune, AChoiceThatNoLongerFitsIsAnError) {
  write("calls.txt", "total(f32[N])\n");
  write("calls.tuning", "native | steps(BLOCK=7) | total(f32[N])\n");
  EXPECT_THAT(precompile().err, AllOf(HasSubstr("steps(BLOCK=7)"), HasSubstr("tune` again")));
  write("calls.tuning", "\nnative | steps(BLOCK=16)\n");
  EXPECT_THAT(precompile().err, HasSubstr("calls.tuning:2"));
}

TEST_F(Tune, AChoiceThatNoCallUsesIsNamed) {
  write("calls.txt", "total(f32[M])\n");
  write("calls.tuning", "native | steps(BLOCK=16) | total(f32[N])\n");
  EXPECT_THAT(precompile().err, HasSubstr("has a choice for total(f32[N])"));
}

TEST_F(Tune, AnExampleThatFailsIsNamed) {
  write("calls.txt", "embedding(i64[500], f32[1,4])\n");
  EXPECT_THAT(kernary({"tune", "calls.txt"}).out,
              AllOf(HasSubstr("skipped: the example embedding("), HasSubstr("pseudo-random")));
}

TEST_F(Tune, ACheckCannotDependOnWhatIsTuned) {
  write("ops.cpp", R"(#pragma kernary general f(f32[N] x) -> f32[N] tune(B = 1 | 2) \
      check(N % B == 0, "odd") body(g(out)) over())");
  EXPECT_THAT(kernary({"run", "f(f32[2])", "--kernels", "ops.cpp"}).err,
              HasSubstr("B is not a size"));
}

}  // namespace
}  // namespace kernary::test
