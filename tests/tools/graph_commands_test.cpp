// Each command, and the test kit, on a graph that has weights and two results.

#include <kernary/testing.h>

#include "cache/base/files.h"
#include "compiler/driver/nvrtc_search.h"
#include "runtime/samples/npy.h"
#include "tests/cuda/gpu_test.h"

namespace kernary::test {
namespace {

constexpr const char* model = R"(
#pragma kernary graph embed(i64[T] ids) -> (y, total) weights("table.safetensors")
{
  rows = embedding(ids, weight("table"))
  y = relu(neg(sub(rows, 4.0)))
  total = sum(rows, dim=[-1])
}
)";

/// A table of three rows: first, first + 1 and so on, two to a row.
void write_model(float first = 1) {
  std::string header = R"({"table":{"dtype":"F32","shape":[3,2],"data_offsets":[0,24]}})";
  header.resize(64, ' ');
  std::string file = std::string("\x40\0\0\0\0\0\0\0", 8) + header;
  for (int i = 0; i < 6; ++i) {
    const float value = first + static_cast<float>(i);
    file.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  Sandbox::write("embed/table.safetensors", file);
  Sandbox::write("embed/embed.kgraph", model);
  Sandbox::write("embed/kernels.json", R"j({"kernels": ["."], "calls": ["embed(i64[T])"]})j");
  Replacement ids("ids.npy");
  write_npy(ids, make_tensor(DType::i64, {2, 0}));
  ids.commit();
}

/// Runs `call`, and checks its two results against the table that starts at 1.
Json expect_results(const std::string& call, std::vector<std::string> options) {
  options.insert(options.begin(), {"run", call, "-o", "y.npy", "-o", "total.npy", "--json"});
  const Output output = Sandbox::kernary(options);
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(Sandbox::kernary({"run", "copy(y.npy)", "--cache", "other"}).out,
              HasSubstr("f32[2,2]\n[0, 0, 3, 2]"));
  EXPECT_THAT(values_of(read_npy("total.npy")), ElementsAre(11, 3));
  fs::remove("y.npy");
  fs::remove("total.npy");
  return output.json();
}

class GraphCommands : public Sandbox {
 protected:
  GraphCommands() { write_model(); }

  /// Returns the weights file.
  static fs::path build(const std::string& output, std::vector<std::string> options = {}) {
    options.insert(options.begin(), {"precompile", "embed/kernels.json", "-o", output, "--json",
                                     "--cache", "builder"});
    const Output built = kernary(options);
    EXPECT_EQ(built.status, 0) << built.err;
    const Json weights = built.json().at("weights");
    return weights.empty() ? "" : weights.at(0).get<std::string>();
  }

  static void expect_served_by(const std::string& bundle) {
    EXPECT_EQ(
        expect_results("embed(ids.npy)", {"--bundle", bundle, "--on-miss", "error"})["origin"],
        bundle);
  }
};

TEST_F(GraphCommands, ABundleServesWithNoKernelFiles) {
  const fs::path weights = build("dist/embed.kbundle", {"--depfile", "made/rule"});
  EXPECT_EQ(weights.parent_path(), "dist");
  EXPECT_THAT(read("made/rule"), AllOf(HasSubstr("embed.kgraph"), HasSubstr("table.safetensors")));
  fs::remove_all("embed");
  fs::rename("dist", "shipped");
  const std::string shipped = "shipped/embed.kbundle";
  expect_served_by(shipped);

  const auto with_bundle = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"--bundle", shipped});
    return kernary(words);
  };
  EXPECT_THAT(with_bundle({"explain", "embed(i64[9])"}).out, HasSubstr("-> f32[9,2], f32[9]"));
  EXPECT_THAT(with_bundle({"explain", "embed(i32[9])"}).out, HasSubstr("i32"));
  EXPECT_EQ(with_bundle({"run", "embed(i32[9])", "--on-miss", "error"}).status, 1);
  EXPECT_THAT(with_bundle({"run", "embed(i64[9])"}).err, HasSubstr("out of range"));
  EXPECT_THAT(with_bundle({"run", "embed(ids.npy)", "-o", "a", "-o", "b", "-o", "c"}).err,
              HasSubstr("embed has 2 outputs"));
  EXPECT_THAT(with_bundle({"run", "embed(ids.npy)", "-o", "a", "-o", "./a"}).err,
              HasSubstr("twice"));
  EXPECT_EQ(with_bundle({"match", "embed(i64[N]) where N<4", "embed(i64[4])"}).status, 1);
  EXPECT_THAT(with_bundle({"ops"}).out, HasSubstr("embed(i64[T] ids)"));
  EXPECT_THAT("embed(i64[1])", testing::IsCoveredBy(shipped));
  EXPECT_THAT("embed(i64[1,1])", Not(testing::IsCoveredBy(shipped)));
  EXPECT_THAT("embed(i32[1])",
              testing::MissesOn("embed(i64[T])", Field::dtype, {.bundles = {shipped}}));
}

TEST_F(GraphCommands, ShowLsAndStatsDescribeItsParts) {
  const fs::path weights = build("b");
  const Json shown = kernary({"show", "embed(i64[1000])", "--bundle", "b", "--json"}).json();
  EXPECT_GE(shown["workspace_bytes"], 1000 * 2 * sizeof(float));
  EXPECT_EQ(shown["weights"]["bytes"], fs::file_size(weights));
  ASSERT_EQ(shown["groups"].size(), 3);
  EXPECT_GE(shown["launches"].size(), 3);
  EXPECT_THAT(kernary({"show", "embed(i64[1000])", "--bundle", "b"}).out,
              AllOf(HasSubstr("sub_neg_relu"), HasSubstr("schedule: "), HasSubstr("workspace ")));
  for (const Json& group : shown["groups"]) {
    EXPECT_THAT(kernary({"show", group["artifact"], "--bundle", "b"}).out,
                AllOf(HasSubstr("embed(i64[T])"), HasSubstr("Disassembly")));
  }
  EXPECT_THAT(kernary({"show", "embed(i64[9])", "--bundle", "b", "-o", "image"}).err,
              HasSubstr("3 artifacts"));
  const Json stats = kernary({"stats", "b", "--json"}).json();
  EXPECT_EQ(stats["weights_bytes"], fs::file_size(weights));
  EXPECT_EQ(kernary({"ls", "b", "--json"}).json()["bytes"], stats["code_bytes"]);
}

TEST_F(GraphCommands, BadWeightsAreNamedByEachCommand) {
  const fs::path weights = build("b");
  std::string altered = read(weights);
  altered.back() ^= 1;
  for (const std::string& content : {altered, altered.substr(8), std::string()}) {
    fs::remove(weights);
    if (!content.empty()) write(weights, content);
    const Output verified = kernary({"verify", "b"});
    EXPECT_EQ(verified.status, 1);
    EXPECT_THAT(verified.out, HasSubstr(weights));
    EXPECT_THAT(kernary({"run", "embed(ids.npy)", "--bundle", "b"}).err, HasSubstr(weights));
    EXPECT_THAT(kernary({"merge", "b", "-o", "all/b"}).err, HasSubstr(weights));
    EXPECT_THAT(kernary({"doctor", "--bundle", "b"}).out, HasSubstr(weights));
    EXPECT_FALSE(fs::exists("all"));
  }
  build("b");
  expect_served_by("b");
}

TEST_F(GraphCommands, NewWeightsLeaveTheOldOnesAlone) {
  const fs::path old = build("dist/old");
  write_model(7);
  EXPECT_NE(build("dist/new"), old);
  expect_served_by("dist/old");
  EXPECT_THAT("embed(i64[2])", Not(testing::IsCoveredBy("dist/old", {"embed"})));
  EXPECT_THAT(kernary({"merge", "dist/old", "dist/new", "-o", "both"}).err,
              HasSubstr("different sources"));
}

TEST_F(GraphCommands, ShardsMergeWithTheirWeightsUnderASignature) {
  kernary({"keygen", "k"});
  const fs::path weights = build("whole/b", {"--sign", "k.key"});
  for (const std::string number : {"1", "2"}) {
    build(number + "/b", {"--shard", number + "/2", "--sign", "k.key"});
  }
  const Output merged =
      kernary({"merge", "1/b", "2/b", "-o", "all/b", "--trust", "k.pub", "--sign", "k.key"});
  ASSERT_EQ(merged.status, 0) << merged.err;
  EXPECT_TRUE(read("all/b") == read("whole/b"));
  EXPECT_EQ(read("all" / weights.filename()), read(weights));
  EXPECT_EQ(kernary({"verify", "all/b", "--trust", "k.pub"}).status, 0);
  expect_served_by("all/b");
}

TEST_F(GraphCommands, GoFromARecordingToABundle) {
  set_env("KERNARY_RECORD", "calls");
  EXPECT_EQ(expect_results("embed(ids.npy)", {"--kernels", "embed"})["status"], "compiled");
  set_env("KERNARY_RECORD", std::nullopt);
  EXPECT_THAT(kernary({"show", "embed(ids.npy)", "--kernels", "embed"}).out,
              HasSubstr("weights  "));
  ASSERT_EQ(kernary({"generalize", "calls", "--kernels", "embed", "-o", "m.json"}).status, 0);
  EXPECT_THAT("embed(i64[50])", testing::IsCoveredBy(bundle(read("m.json"))));
  EXPECT_EQ(kernary({"clear"}).status, 0);
  EXPECT_EQ(kernary({"stats", "--json"}).json()["weights_bytes"], 0);
}

TEST_F(GraphCommands, BuildAndShowForAGpuThatIsNotThere) {
  try {
    find_nvrtc();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  bundle("embed(i64[T]@cuda)", "b", {"--kernels", "embed", "--target", "sm_90a"});
  set_env("KERNARY_CUDA_DRIVER", "absent.so");
  EXPECT_THAT("embed(i64[5]@cuda)", testing::IsCoveredBy("b"));
  EXPECT_THAT(kernary({"show", "embed(i64[5]@cuda)", "--bundle", "b"}).out,
              AllOf(HasSubstr("sm_90a"), HasSubstr("sub_neg_relu")));
}

using GraphCommandsOnGpu = StandInTest;

TEST_F(GraphCommandsOnGpu, RunFromABundle) {
  write_model();
  bundle("embed(i64[T]@cuda)", "dist/b", {"--kernels", "embed", "--target", "sm_90"});
  fs::remove_all("embed");
  expect_results("embed(ids.npy@cuda)", {"--bundle", "dist/b", "--on-miss", "error"});
}

}  // namespace
}  // namespace kernary::test
