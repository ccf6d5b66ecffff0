#include "cache/types/target.h"

#include <fstream>
#include <iterator>
#include <set>

#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Targets : public Sandbox {
 protected:
  static std::vector<std::string> run_by(const char* machine,
                                         const std::vector<std::string>& candidates) {
    std::vector<std::string> runs;
    std::ranges::copy_if(candidates, std::back_inserter(runs), [&](const std::string& name) {
      return Target::parse(machine).can_run(Target::parse(name));
    });
    std::ranges::sort(runs, std::greater(),
                      [](const std::string& name) { return Target::parse(name).preference(); });
    return runs;
  }

  const std::vector<std::string> all = {
      "x86-64-v2", "x86-64-v3", "x86-64-v4",  "x86-64-v4-bf16", "x86-64-v4-amx",
      "aarch64",   "sm_80",     "sm_86",      "sm_90",          "sm_90a",
      "sm_100",    "sm_100a",   "compute_80", "compute_90",     "compute_90a"};
};

TEST_F(Targets, PrintAsTheyParse) {
  for (const std::string& name : all) EXPECT_EQ(Target::parse(name).name(), name);
  for (const char* name : {"", "sm_", "sm_a", "sm_80a", "sm_90aa", "sm_-90", "x86-64-v5", "sm_9"}) {
    EXPECT_EQ(Target::find(name), std::nullopt) << name;
  }
  EXPECT_THAT([] { Target::parse("sm_100f"); }, Fails("suffix", "use sm_100"));
}

TEST_F(Targets, AMachineRunsThoseWhoseFeaturesItHasBestFirst) {
  EXPECT_THAT(run_by("x86-64-v3", all), ElementsAre("x86-64-v3", "x86-64-v2"));
  std::vector<std::string> best_first = {"x86-64-v4-amx", "x86-64-v4-bf16", "x86-64-v4",
                                         "x86-64-v3", "x86-64-v2"};
  if (cpu_features().has(Feature::amx_tile)) std::swap(best_first[1], best_first[2]);
  EXPECT_EQ(run_by("x86-64-v4-amx", all), best_first);
  EXPECT_THAT(run_by("aarch64", all), ElementsAre("aarch64"));
  EXPECT_THAT(run_by("sm_89", all), ElementsAre("sm_86", "sm_80", "compute_80"));
  EXPECT_THAT(run_by("sm_90", all),
              ElementsAre("sm_90a", "sm_90", "compute_90a", "compute_90", "compute_80"));
  EXPECT_THAT(run_by("sm_103", all), ElementsAre("sm_100", "compute_90", "compute_80"));
}

TEST_F(Targets, FeaturesAreThoseThatLinuxReports) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "this needs x86-64";
  std::ifstream file("/proc/cpuinfo");
  const std::set<std::string> flags(std::istream_iterator<std::string>(file), {});
  const std::map<std::string_view, std::string> linux_names = {
      {"sse4.2", "sse4_2"},    {"sse4.1", "sse4_1"},          {"bmi", "bmi1"},
      {"lzcnt", "abm"},        {"avx512bf16", "avx512_bf16"}, {"amx-tile", "amx_tile"},
      {"amx-bf16", "amx_bf16"}};
  const auto found = cpu_features().names_beyond({});
  for (const std::string_view name : Target::parse("x86-64-v4-amx").features().names_beyond({})) {
    const std::string flag = linux_names.contains(name) ? linux_names.at(name) : std::string(name);
    EXPECT_EQ(std::ranges::count(found, name) != 0, flags.contains(flag)) << name;
  }
}

TEST_F(Targets, NativeIsNeverExperimentalAndObeysTheCap) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "this needs x86-64";
  EXPECT_TRUE(Target::parse("x86-64-v4-bf16").can_run(Target::host()));
  EXPECT_NE(Target::parse("x86-64-v4-amx").missing_feature(), std::nullopt);
  set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v4-amx");
  EXPECT_TRUE(Target::parse("x86-64-v4").can_run(Target::native()));
  set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v2");
  EXPECT_EQ(Target::native().name(), "x86-64-v2");
  EXPECT_THAT(Target::parse("x86-64-v3").missing_feature().value(), HasSubstr("avx2"));
}

TEST_F(Targets, EachIsCompiledWithItsOwnFeatures) {
  write("f.cpp", R"(#pragma kernary elementwise f(Tensor x)
#if !defined(__AVX512F__) || !defined(__AVX512BF16__) || !defined(__AMX_BF16__)
#error "no AMX"
#endif
float f(float x) { return x; })");
  write("m.txt", "f(f32[N])");
  const auto build = [](const char* target) {
    return kernary({"precompile", "m.txt", "-o", "b", "--kernels", "f.cpp", "--target", target});
  };
  EXPECT_EQ(build("x86-64-v4-amx").err, "");
  EXPECT_THAT(build("x86-64-v4-bf16").err, HasSubstr("no AMX"));
}

TEST_F(Targets, AnExperimentalOneIsNotRunUnasked) {
  bundle("neg(f32[N])", "b", {"--target", "x86-64-v4-amx"});
  const Output output = kernary({"run", "neg(f32[2])", "--bundle", "b", "--on-miss", "error"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.err, HasSubstr("x86-64-v4-amx"));
}

TEST_F(Targets, TheCpusVendorDoesNotMatter) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "this needs x86-64";
  if (!fs::exists("/usr/bin/qemu-x86_64")) GTEST_SKIP() << "qemu-user is not installed";
  bundle("neg(f32[N])", "b", {"--target", "x86-64-v2"});
  const fs::path command = fs::canonical("/proc/self/exe").parent_path() / "kernary";
  const Output output = spawn({"qemu-x86_64", "-cpu", "max,vendor=HygonGenuine", command, "run",
                               "neg(f32[2])", "--bundle", "b", "--on-miss", "error"});
  EXPECT_EQ(output.status, 0) << output.err;
}

}  // namespace
}  // namespace kernary::test
