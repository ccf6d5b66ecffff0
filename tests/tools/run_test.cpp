#include "runtime/samples/npy.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// The files in tests/data/npy were written by NumPy. Each matrix is [[1,2,3],[4,5,6]].
class Command : public Sandbox {
 protected:
  Command() { fs::copy(data_path("npy"), "."); }

  static std::vector<double> values_in(const fs::path& path) { return values_of(read_npy(path)); }
};

TEST_F(Command, RunCompilesThenHitsThenReuses) {
  const auto status = [](const std::string& call) {
    const Json json = kernary({"run", call, "-o", "c.npy", "--json"}).json();
    return json["status"].get<std::string>() + " " + json["compiles"].dump();
  };
  EXPECT_EQ(status("add(f32.npy, f32.npy, alpha=2)"), "compiled 1");
  EXPECT_THAT(values_in("c.npy"), ElementsAre(3, 6, 9, 12, 15, 18));
  EXPECT_EQ(status("add(f32.npy, c.npy, alpha=-1)"), "hit 0");
  EXPECT_THAT(values_in("c.npy"), ElementsAre(-2, -4, -6, -8, -10, -12));
  EXPECT_EQ(status("add(f32[9], f32[9])"), "reused 0");
}

TEST_F(Command, RunWritesTheBytesThatNumPyWrites) {
  for (const std::string file : {"f32.npy", "f64_fortran.npy", "bool_scalar.npy", "i8_empty.npy"}) {
    ASSERT_EQ(kernary({"run", "mul(" + file + ", true)", "-o", "copy.npy"}).status, 0);
    EXPECT_EQ(read("copy.npy"), read(file)) << file;
  }
}

TEST_F(Command, RunReadsEitherMemoryOrderAndByteOrder) {
  for (const std::string file : {"f64_fortran.npy", "i16_big_endian.npy",
                                 "c64_big_endian_fortran.npy", "f16_version2.npy"}) {
    ASSERT_EQ(kernary({"run", "add(f32.npy, " + file + ")", "-o", "c.npy"}).status, 0);
    EXPECT_THAT(values_in("c.npy"), ElementsAre(2, 4, 6, 8, 10, 12)) << file;
  }
}

TEST_F(Command, RunReadsPrintsAndWritesUnsignedIntegers) {
  for (const auto& [file, values] : {std::pair("u16.npy", "[1, 2, 3, 4, 5, 6]"),
                                     {"u32.npy", "[1, 4294967295]"},
                                     {"u64.npy", "[1, 18446744073709551615]"}}) {
    const std::string call = "mul(" + std::string(file) + ", 1)";
    EXPECT_THAT(kernary({"run", call}).out, HasSubstr(values));
    ASSERT_EQ(kernary({"run", call, "-o", "copy.npy"}).status, 0);
    EXPECT_EQ(read("copy.npy"), read(file));
  }
}

TEST_F(Command, RunSeedsAndWidensEightBitFloatsAsKernelsConvertThem) {
  for (const std::string dtype : {"f8e4m3", "f8e5m2"}) {
    const std::string tensor = dtype + "[500]";
    ASSERT_EQ(kernary({"run", "copy(" + tensor + ", dtype=f32)", "-o", "wide.npy"}).status, 0);
    EXPECT_THAT(kernary({"run", "copy(" + tensor + ")", "-o", "same.npy"}).err,
                HasSubstr("holds f32"));
    const std::vector<double> values = values_in("same.npy");
    EXPECT_EQ(values, values_in("wide.npy"));
    EXPECT_TRUE(std::ranges::min(values) < -1 && std::ranges::max(values) > 1 &&
                std::ranges::max(values) <= 2);
  }
}

TEST_F(Command, RunUnderFallbackNeverCompiles) {
  EXPECT_EQ(kernary({"run", "neg(f32[2])", "--on-miss", "fallback"}).status, 1);
  EXPECT_EQ(kernary({"run", "neg(f32[2])"}).status, 0);
  EXPECT_EQ(kernary({"run", "neg(f32[2])", "--on-miss", "fallback"}).status, 0);
}

TEST_F(Command, RunProfilesOnlyAfterItHasItsResults) {
  const std::string call = "add(f32.npy, 1.0, out=f32.npy)";
  ASSERT_EQ(kernary({"run", call, "-o", "once.npy"}).status, 0);
  const Json profiled = kernary({"run", call, "-o", "profiled.npy", "--profile", "--json"}).json();
  EXPECT_EQ(read("profiled.npy"), read("once.npy"));
  ASSERT_EQ(profiled["profile"].size(), 1);
  EXPECT_GE(profiled["profile"][0]["calls"], 3);
}

TEST_F(Command, RunChangesNoFileButItsOutput) {
  fs::copy("f32.npy", "my file, (1).npy");
  ASSERT_EQ(
      kernary({"run", "neg('my file, (1).npy', out=\"my file, (1).npy\")", "-o", "c.npy"}).status,
      0);
  EXPECT_EQ(values_in("c.npy")[0], -1);
  EXPECT_EQ(read("my file, (1).npy"), read("f32.npy"));
}

TEST_F(Command, RunSeedsMetadataTheSameInEveryLayoutAndFloat) {
  ASSERT_EQ(kernary({"run", "neg(f32[2,3,4])", "-o", "plain.npy"}).status, 0);
  for (const std::string tensor : {"bf16[2,3,4]", "f16[2,3,4]{strides=[3,-1,6]}"}) {
    ASSERT_EQ(kernary({"run", "neg(" + tensor + ")", "-o", "other.npy"}).status, 0);
    EXPECT_EQ(values_in("other.npy"), values_in("plain.npy"));
  }
  kernary({"run", "neg(f32[2,3,4])", "-o", "other.npy", "--seed", "1"});
  EXPECT_NE(values_in("other.npy"), values_in("plain.npy"));
}

TEST_F(Command, RunUnderErrorExitsOneOnAMiss) {
  bundle("neg(f32[A,B])");
  EXPECT_EQ(
      kernary({"run", "--bundle", "test.kbundle", "neg(f32.npy)", "--on-miss", "error"}).status, 0);
  const Output missed = kernary({"run", "neg(f16[2,3])", "--bundle", "test.kbundle", "--on-miss",
                                 "error", "--json", "-o", "c.npy"});
  EXPECT_EQ(missed.status, 1);
  EXPECT_THAT(missed.err, HasSubstr("dtype is f16"));
  EXPECT_EQ(missed.json()["differences"][0]["field"], "dtype");
  EXPECT_FALSE(fs::exists("c.npy"));
}

TEST_F(Command, BadInputExitsTwoAndChangesNothing) {
  write("cut.npy", read("f32.npy").substr(0, 140));
  write("stub.npy", read("f32.npy").substr(0, 40));
  write("strings.npy", read("f32.npy").replace(read("f32.npy").find("<f4"), 3, "<U4"));
  write("text.npy", "1,2,3\n4,5,6\n");
  write("broken.cpp",
        "#pragma kernary elementwise broken(Tensor x)\nfloat broken(float x) { return y; }");
  write("c.npy", "precious");
  const auto listing = [] {
    return std::distance(fs::directory_iterator("."), {}) - (fs::exists("cache") ? 1 : 0);
  };
  const auto files = listing();
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"add(f32.npy", "column 12"},
      {"ad(f32.npy)", "did you mean 'add'"},
      {"neg(f32.npy, beta=1)", "unknown argument 'beta'"},
      {"add(f32.npy, f32[4])", "do not broadcast"},
      {"add(f32.npy, f32[3]@cuda)", "is on cuda:0"},
      {"neg(f32[99999999999,99999999999])", "overflow"},
      {"neg(f32[99999999999999])", "memory"},
      {"neg(f32[N])", "concrete"},
      {"mul(f32.npy, float)", "needs a value"},
      {"neg(cut.npy)", "cut.npy: it is cut off"},
      {"neg(stub.npy)", "cut off in its header"},
      {"neg(text.npy)", "not a .npy file"},
      {"neg(strings.npy)", "'<U4' is not supported"},
      {"neg(absent.npy)", "absent.npy: No such file"},
      {"neg(f32[2]@meta)", "no values"},
      {"broken(f32.npy)", "broken.cpp:2:"},
  };
  for (const auto& [call, cause] : cases) {
    const Output output =
        kernary({"run", call, "-o", "c.npy", "--kernels", "broken.cpp", "--json"});
    EXPECT_EQ(output.status, 2) << call;
    EXPECT_THAT(output.err, HasSubstr(cause));
    EXPECT_THAT(output.json()["error"].get<std::string>(), HasSubstr(cause));
  }
  EXPECT_THAT(kernary({"run", "neg(f32.npy)", "-o", "no/such/c.npy"}).err,
              HasSubstr("cannot write no/such/c.npy"));
  EXPECT_EQ(read("c.npy"), "precious");
  EXPECT_EQ(listing(), files);
}

TEST_F(Command, ExplainAnswersEachLineAndCompilesNothing) {
  const Output output = kernary({"explain", "-", "--json"},
                                "lt(f64_fortran.npy, 2)\n\nnope(\r\nneg(f32[2]@cuda:1)\n");
  EXPECT_EQ(output.status, 2);
  const std::vector<Json> lines = output.json_lines();
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(lines[0]["outputs"],
            R"([{"dtype": "bool", "sizes": [2,3], "strides": [1,2], "device": "cpu"}])"_json);
  EXPECT_EQ(lines[0]["status"], "miss");
  EXPECT_TRUE(lines[1].contains("error"));
  EXPECT_EQ(lines[2]["outputs"][0]["device"], "cuda:1");
  EXPECT_EQ(kernary({"explain", "neg(f32[2])"}).status, 0);
  EXPECT_FALSE(fs::exists("cache"));
}

TEST_F(Command, MatchExitsByItsAnswer) {
  EXPECT_EQ(kernary({"match", "neg(f32[N,3])", "neg(f32.npy)"}).status, 0);
  const Output no = kernary({"match", "neg(f32[2])", "neg(f64[2])", "--json"});
  EXPECT_EQ(no.status, 1);
  EXPECT_EQ(no.json(), R"({"match": false, "differences": [
      {"argument": "self", "field": "dtype", "expected": "f32", "actual": "f64"}]})"_json);
  EXPECT_EQ(kernary({"match", "neg(f32[2])", "neg(f32[2]{keys=[CPU,AutocastCPU]})",
                     "--exclude-keys", "AutogradCPU,ADInplaceOrView"})
                .status,
            0);
  EXPECT_EQ(kernary({"match", "neg(f32[2]", "neg(f32[2])"}).status, 2);
}

TEST_F(Command, HasHelpAndRefusesMisuse) {
  for (const std::string name : {"run", "explain", "match", "precompile", "generalize", "verify",
                                 "merge", "ls", "stats", "show", "ops", "doctor"}) {
    const Output help = kernary({name, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Example:\n  kernary " + name));
  }
  EXPECT_THAT(kernary({"precompil"}).err, HasSubstr("did you mean 'precompile'"));
  const std::vector<std::vector<std::string>> misuses = {
      {}, {"run"}, {"ls", "--nope"}, {"--json", "ls"}, {"ls", "--on-miss", "maybe"}};
  for (const auto& words : misuses) EXPECT_EQ(kernary(words).status, 2);
}

}  // namespace
}  // namespace kernary::test
