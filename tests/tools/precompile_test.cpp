#include <fmt/format.h>

#include "compiler/codegen/program.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Precompile : public Sandbox {
 protected:
  static Output build(const std::string& manifest, std::vector<std::string> options = {}) {
    write("m.json", manifest);
    options.insert(options.begin(), {"precompile", "m.json", "-o", "out", "--json"});
    return kernary(options);
  }
  static std::vector<std::string> guards() {
    std::vector<std::string> texts;
    for (const Json& entry : kernary({"ls", "out", "--json"}).json_lines())
      texts.push_back(entry["guard"]);
    return texts;
  }
};

TEST_F(Precompile, ExpandsForAndAppliesIgnore) {
  const Output output = build(R"j({"ignore": ["requires_grad", "keys"], "calls": [
      {"call": "mul(T[D,DD], X)", "for": {"T": ["f32", "bf16"], "D": [768], "X": [2.0]}},
      "neg(f32[N]{keys=[CPU,Negative]})"]})j");
  for (const char* count : {"entries", "artifacts", "compiles"}) EXPECT_EQ(output.json()[count], 3);
  EXPECT_THAT(guards(), ElementsAre("mul(bf16[768,DD]{requires_grad=*,keys=*}, 2.0)",
                                    "mul(f32[768,DD]{requires_grad=*,keys=*}, 2.0)",
                                    "neg(f32[N]{requires_grad=*,keys=[CPU,Negative]})"));
}

TEST_F(Precompile, ReadsUntidyText) {
  build(
      "\xEF\xBB\xBF# kernels\r\n\r\n  neg(f32[2]) # twice\r\nneg( float32[2] )\rabs(f32[2]@meta)");
  EXPECT_THAT(guards(), ElementsAre("abs(f32[2]@meta)", "neg(f32[2])"));
}

TEST_F(Precompile, FindsKernelsBesideTheManifest) {
  write("project/ops/f.cpp",
        "#include \"../k.h\"\n#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return "
        "k; }");
  write("project/k.h", "constexpr float k = 1;");
  write("project/m.json", R"j({"kernels": ["ops"], "calls": ["f(f32[N])"]})j");
  ASSERT_EQ(kernary({"precompile", "project/m.json", "-o", "out", "--depfile", "out.d"}).status, 0);
  EXPECT_THAT(read("out.d"),
              AllOf(HasSubstr("/out: "), HasSubstr("project/k.h"), HasSubstr("ops/f.cpp")));
}

TEST_F(Precompile, ThousandsOfSizesCostAFewCompilesAndThenNone) {
  std::string manifest;
  for (int size = 1; size <= 16384; ++size)
    manifest += fmt::format("add(f32[64,{0}], f32[{0}])\n", size);
  const Json built = build(manifest).json();
  EXPECT_EQ(built["entries"], 16384);
  EXPECT_LE(built["compiles"], 2 + most_specializations);
  EXPECT_EQ(build(manifest).json()["compiles"], 0);
}

TEST_F(Precompile, GivesTheSameBytesWhateverTheJobsCacheFolderOrOrder) {
  const auto bytes = [](const fs::path& folder, const std::string& calls, const std::string& jobs) {
    write(folder / "f.cpp",
          "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return sizeof __FILE__; }");
    write(folder / "m.txt", calls);
    EXPECT_EQ(
        kernary({"precompile", folder / "m.txt", "-o", folder / "out", "--kernels", folder, "-j",
                 jobs, "--target", "x86-64-v3", "--target", "aarch64", "--cache", folder / "cache"})
            .status,
        0);
    return read(folder / "out");
  };
  // This cache has seen enough widths to stop specialising at run time.
  for (const char* call :
       {"add(f32[64,5], f32[5])", "add(f32[64,6], f32[6])", "add(f32[64,3], f32[3])"}) {
    Cache({.dir = "longer name/cache"}).preload(call);
  }
  const std::string first = bytes("a", "f(f32[N])\nadd(f32[64,3], f32[3])\ntanh(f16[N])", "1");
  EXPECT_TRUE(first ==
              bytes("longer name", "tanh(f16[N])\nadd(f32[64,3], f32[3])\nf(f32[N])", "4"));
  EXPECT_TRUE(first == bytes("a", "f(f32[N])\nadd(f32[64,3], f32[3])\ntanh(f16[N])", "2"));
}

TEST_F(Precompile, ReportsEveryFailingCallAndKeepsTheOldBundle) {
  build("neg(f32[2])");
  const std::string before = read("out");
  write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return y; }");
  const Output output = build(
      "neg(f32[3])\nadd(f32[A], "
      "f32[B])\n\nsigmod(f32[2])\nneg(f23[2])\nf(f32[2])\nneg(f32[2]@cuda)\n",
      {"--kernels", "f.cpp"});
  EXPECT_EQ(output.status, 2);
  for (const char* part :
       {"m.json:2: add: ", "m.json:4: unknown op 'sigmod'; did you mean 'sigmoid'",
        "m.json:5: unknown dtype 'f23'; did you mean 'f32'",
        "m.json:6: ", "f.cpp:2:", "m.json:7: this is a CUDA call"}) {
    EXPECT_THAT(output.err, HasSubstr(part));
  }
  EXPECT_TRUE(read("out") == before);
  for (const auto& file : fs::directory_iterator("."))
    EXPECT_FALSE(file.path().filename().string().starts_with('.'));
}

TEST_F(Precompile, AMistakeInJsonGivesItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{\n\"calls\": [\n\"neg(f32[2])\",\n]}", "m.json:4: not valid JSON"},
      {"{\n\"cals\": []}", "m.json:2: unknown key 'cals'"},
      {"{\"calls\": [\"neg(f32[2])\"],\n\"calls\": []}",
       "m.json:2: the key 'calls' is given twice"},
      {"{\"calls\": [\"neg(f32[2])\",\n\"neg(f32[2])\",\n\"neg(bool[2])\"]}", "m.json:3: neg: "},
      {"{\"targets\":\n[\"x86-64-v5\"]}", "m.json:2: unknown target"},
      {R"({"ignore": ["key"]})", "did you mean 'keys'"},
      {R"j({"calls": "neg(f32[2])"})j", "must be a list"},
      {R"({"calls": [7]})", "must hold strings"},
      {R"({"kernels": ["absent"]})", "m.json:1: cannot read absent"},
      {R"j({"calls": [{"call": "neg(f32[N])", "for": {"T": [1]}}]})j", "not a word in"},
      {R"j({"calls": [{"call": "neg(f32[N])", "for": {"N": []}}]})j", "needs a list of values"},
      {R"({"calls": []})", "has no calls"},
  };
  for (const auto& [manifest, cause] : cases) {
    const Output output = build(manifest);
    EXPECT_EQ(output.status, 2);
    EXPECT_THAT(output.err, HasSubstr(cause));
  }
}

TEST_F(Precompile, KeepsAPathFromAddingARuleToADepfile) {
  write("a\nb: c", "neg(f32[N])");
  EXPECT_THAT(kernary({"precompile", "a\nb: c", "-o", "out", "--depfile", "out.d"}).err,
              HasSubstr("a depfile cannot hold"));
  EXPECT_FALSE(fs::exists("out.d"));
}

TEST_F(Precompile, WillNotOverwriteItsManifest) {
  write("m.txt", "neg(f32[2])");
  EXPECT_EQ(kernary({"precompile", "m.txt", "-o", "./m.txt"}).status, 2);
  EXPECT_EQ(read("m.txt"), "neg(f32[2])");
}

TEST_F(Precompile, DrawsProgressOnlyOnATerminal) {
  EXPECT_EQ(build("neg(f32[2])\nabs(f32[2])").err, "");
  const std::string command = (fs::canonical("/proc/self/exe").parent_path() / "kernary").string();
  EXPECT_THAT(
      spawn({"script", "-qec", "'" + command + "' precompile m.json -o out", "/dev/null"}).out,
      HasSubstr("2/2 kernels"));
}

TEST_F(Precompile, TakesNothingOfACachesHistoryWithAnArtifact) {
  const std::string manifest = "neg(f32[64,4]{strides=[1,64]}, out=f32[64,4])";
  Cache().preload("neg(f32[64,4]{strides=[2,128]}, out=f32[64,4])");
  ASSERT_EQ(build(manifest).json()["compiles"], 0);
  EXPECT_TRUE(read("out") == read(bundle(manifest)));
}

}  // namespace
}  // namespace kernary::test
