#include "cache/types/target.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Inspect = Sandbox;

TEST_F(Inspect, LsShowAndStatsDescribeABundle) {
  bundle("neg(f32[2])\nneg(f32[N,3])");
  const std::vector<Json> entries = kernary({"ls", "test.kbundle", "--json"}).json_lines();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0]["target"], Target::native().name());
  const std::string prefix = entries[0]["artifact"].get<std::string>().substr(0, 12);
  EXPECT_THAT(kernary({"show", prefix, "--bundle", "test.kbundle"}).out,
              AllOf(HasSubstr("neg(f32[N,3])"), HasSubstr("computed in f32"),
                    HasSubstr("kernel::neg("), HasSubstr("\tret")));
  ASSERT_EQ(kernary({"show", prefix, "--bundle", "test.kbundle", "-o", "image"}).status, 0);
  EXPECT_EQ(read("image").size(), entries[0]["bytes"]);
  EXPECT_TRUE(read("image").starts_with("\177ELF"));
  EXPECT_EQ(kernary({"show", "zz", "--bundle", "test.kbundle"}).status, 2);

  const Json stats = kernary({"stats", "test.kbundle", "--json"}).json();
  EXPECT_EQ(stats["ops"], R"({"neg": 2})"_json);
  EXPECT_EQ(stats["artifacts"], 1);
  EXPECT_EQ(kernary({"ls"}).out, "");
}

TEST_F(Inspect, ShowPrintsTheScheduleOfACallForAnyTarget) {
  const std::string call = "neg(f32[300,400]{strides=[1,300]}, out=f32[300,400])";
  EXPECT_EQ(kernary({"show", call, "--on-miss", "error"}).status, 1);
  EXPECT_THAT(kernary({"show", call}).out,
              AllOf(HasSubstr("schedule  tiles("), HasSubstr("launches  1")));
  const std::string other =
      Target::native().family() == Target::Family::x86_64 ? "aarch64" : "x86-64-v3";
  bundle("abs(f32[N])", "b", {"--target", other});
  EXPECT_EQ(kernary({"show", "abs(f32[3])", "--bundle", "b", "--json"}).json()["target"], other);
  EXPECT_EQ(kernary({"show", "abs(f64[3])", "--bundle", "b"}).status, 1);
}

TEST_F(Inspect, PrecompileAndVerifySayWhichMachinesABundleServes) {
  write("m.txt", "neg(f32[N])");
  const auto names_them = AllOf(HasSubstr("with AVX-512"), Not(HasSubstr("AVX2")));
  EXPECT_THAT(kernary({"precompile", "m.txt", "-o", "new/b", "--target", "x86-64-v4"}).out,
              names_them);
  EXPECT_THAT(kernary({"verify", "new/b"}).out, names_them);
}

TEST_F(Inspect, OnlyPlausibleNamesAreSuggested) {
  EXPECT_THAT(kernary({"explain", "topk(f32[2])"}).err,
              AllOf(HasSubstr("unknown op"), Not(HasSubstr("did you mean"))));
  EXPECT_THAT(kernary({"explain", "sotfmx(f32[2])"}).err, HasSubstr("did you mean 'softmax'"));
}

TEST_F(Inspect, OpsListsBuiltInsAndUsersOps) {
  write("f.h", "#pragma kernary elementwise mine(Tensor x)");
  EXPECT_THAT(kernary({"ops", "--kernels", "f.h"}).out,
              AllOf(HasSubstr("logical_not (built-in)"), HasSubstr("mine(Tensor x)")));
}

TEST_F(Inspect, VerifyListsUncoveredCallsAndUnusedEntries) {
  bundle("mul(f32[N], float) where N<=8\nabs(f32[N])", "b",
         {"--target", "aarch64", "--target", "x86-64-v4"});
  uninstall_compilers();
  write("calls", "mul(f32[8], float)\nmul(f32[1], 0.5)\n");
  EXPECT_EQ(kernary({"verify", "b", "--covers", "calls"}).status, 0);
  write("calls", "mul(f32[8], float)\nmul(f32[9], 0.5)\nmul(f32[8], 2)\nunheard_of(f32[2])\n");
  const Output output = kernary({"verify", "b", "--covers", "calls", "--json"});
  EXPECT_EQ(output.status, 1);
  EXPECT_EQ(output.json()["ok"], false);
  EXPECT_EQ(output.json()["uncovered"],
            Json({"mul(f32[9], 0.5)", "mul(f32[8], 2)", "unheard_of(f32[2])"}));
  EXPECT_EQ(output.json()["unused"], Json({"abs(f32[N])"}));
  write("calls", "\nabs(f32[N])\n");
  EXPECT_THAT(kernary({"verify", "b", "--covers", "calls"}).err, HasSubstr("calls:2: "));
}

TEST_F(Inspect, VerifyFindsDamageAndMergeRefusesIt) {
  const std::string sound = read(bundle("neg(f32[2])"));
  EXPECT_EQ(kernary({"verify", "test.kbundle"}).status, 0);
  for (const char* harm :
       {"UPDATE artifacts SET image = x'00'", "UPDATE entries SET guard = 'neg(f32[3])'",
        "UPDATE ops SET declarations = ''", "DELETE FROM artifacts"}) {
    write("b", sound);
    execute_sql("b", harm);
    EXPECT_EQ(kernary({"verify", "b"}).status, 1) << harm;
    EXPECT_EQ(kernary({"merge", "b", "-o", "merged"}).status, 2) << harm;
  }
  write("b", sound.substr(0, sound.size() / 2));
  EXPECT_EQ(kernary({"verify", "b"}).status, 1);
  EXPECT_THAT(kernary({"verify", "manifest"}).err, HasSubstr("not a Kernary bundle"));
}

TEST_F(Inspect, MergingGivesTheBytesOfOneBuild) {
  bundle("neg(f32[2])\nabs(f32[2])", "a");
  bundle("abs(f32[2])\nexp(f32[2])", "b");
  ASSERT_EQ(kernary({"merge", "b", "a", "-o", "a"}).status, 0);
  EXPECT_TRUE(read("a") == read(bundle("neg(f32[2])\nabs(f32[2])\nexp(f32[2])")));
}

TEST_F(Inspect, MergeRefusesTwoSourcesOfOneOp) {
  for (const std::string value : {"1", "2"}) {
    write("f.cpp",
          "#pragma kernary elementwise f(Tensor x)\nfloat f(float) { return " + value + "; }");
    bundle("f(f32[" + value + "])", value, {"--kernels", "f.cpp"});
  }
  EXPECT_THAT(kernary({"merge", "1", "2", "-o", "both"}).err,
              HasSubstr("different sources of the op f"));
  EXPECT_FALSE(fs::exists("both"));
}

TEST_F(Inspect, DoctorSaysWhatToDoAboutEachLack) {
  const auto check = [](const std::string& name) {
    const Json checks = kernary({"doctor", "--json"}).json()["checks"];
    return *std::ranges::find(checks, name,
                              [](const Json& each) { return each["name"].get<std::string>(); });
  };
  EXPECT_EQ(check("cpu compiler")["ok"], true);
  EXPECT_EQ(check("cache")["ok"], true);
  uninstall_compilers();
  write("cache", "a file is in the way");
  EXPECT_THAT(check("cpu compiler")["advice"].get<std::string>(), HasSubstr("LLVM 19"));
  EXPECT_THAT(check("cache")["advice"].get<std::string>(), HasSubstr("KERNARY_CACHE_DIR"));
}

}  // namespace
}  // namespace kernary::test
