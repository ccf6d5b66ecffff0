#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Shards = Sandbox;

TEST_F(Shards, CompileNothingTwiceAndMergeToTheWholeBuild) {
  write("calls.json", R"j({"targets": ["x86-64-v2", "aarch64"], "calls": ["neg(f32[2]@meta)",
      {"call": "OP(f32[SIZE])", "for": {"OP": ["neg", "abs"], "SIZE": [100, 200, "N"]}}]})j");
  const auto build = [](const std::string& name, std::vector<std::string> options) {
    options.insert(options.begin(),
                   {"precompile", "calls.json", "-o", name, "--json", "--cache", name + ".cache"});
    return kernary(options).json().at("compiles").get<int>();
  };
  const int whole = build("whole", {});
  ASSERT_GE(whole, 4);
  // With more shards than artifacts, some are empty.
  for (const int count : {3, whole + 1}) {
    std::vector<std::string> merge = {"merge", "-o", "merged"};
    int compiles = 0;
    for (int number = 1; number <= count; ++number) {
      merge.push_back(std::to_string(number) + "-of-" + std::to_string(count));
      const int own =
          build(merge.back(), {"--shard", std::to_string(number) + "/" + std::to_string(count)});
      EXPECT_LE(own, (whole + count - 1) / count);
      compiles += own;
    }
    EXPECT_EQ(compiles, whole);
    ASSERT_EQ(kernary(merge).status, 0);
    EXPECT_EQ(read("merged"), read("whole"));
  }
}

TEST_F(Shards, AreCountedFromOne) {
  write("calls.txt", "neg(f32[N])");
  for (const char* shard : {"0/2", "3/2", "1/0", "2", "a/b", "1/2/3", "-1/2", ""}) {
    const Output output = kernary({"precompile", "calls.txt", "-o", "out", "--shard", shard});
    EXPECT_EQ(output.status, 2) << shard;
    EXPECT_THAT(output.err, HasSubstr("from 1 to N")) << shard;
  }
}

}  // namespace
}  // namespace kernary::test
