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

TEST_F(Shards, MergeOnlyAsAWholeSetOfOneBuild) {
  const auto build = [](const std::string& calls, const std::string& shard, const char* name) {
    bundle(calls, name, {"--shard", shard});
  };
  for (const char* name : {"1", "2", "3"}) build("neg(f32[N])", name + std::string("/3"), name);
  build("neg(f32[N]) where N<9", "3/3", "other");
  build("abs(f32[N]@meta)", "1/1", "whole");
  write("all", "old");
  EXPECT_THAT(kernary({"merge", "1", "3", "3", "whole", "-o", "all"}).err,
              HasSubstr("1 is one of 3 shards, and shard 2 is missing"));
  EXPECT_THAT(kernary({"merge", "2", "-o", "all"}).err, HasSubstr("shards 1, 3 are missing"));
  EXPECT_THAT(kernary({"merge", "1", "2", "other", "-o", "all"}).err, HasSubstr("different build"));
  EXPECT_EQ(read("all"), "old");
  EXPECT_EQ(kernary({"verify", "2", "--json"}).json()["shard"], "2/3");
  ASSERT_EQ(kernary({"merge", "3", "1", "whole", "2", "1", "-o", "all"}).status, 0);
  EXPECT_EQ(kernary({"verify", "all", "--json"}).json()["shard"], nullptr);
}

TEST_F(Shards, CannotLoseTheirMarkOnceSigned) {
  kernary({"keygen", "k"});
  bundle("neg(f32[N]@meta)", "1", {"--shard", "1/2", "--sign", "k.key"});
  EXPECT_EQ(kernary({"verify", "1", "--trust", "k.pub"}).status, 0);
  execute_sql("1", "DELETE FROM shard");
  EXPECT_THAT(kernary({"merge", "1", "-o", "all", "--trust", "k.pub"}).err, HasSubstr("removed"));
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
