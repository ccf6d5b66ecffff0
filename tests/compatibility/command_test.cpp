// The first promise, for the command: a script that follows a release's manual keeps working.
// Change a test here only together with an upgrade step in CHANGELOG.md.

#include "cache/base/text.h"
#include "tests/support/sandbox.h"
#include "tools/bench/redis_server.h"

namespace kernary::test {
namespace {

class ReleasedCommand : public Sandbox {
 protected:
  /// The words have | between them. Gives the first line of JSON, which must have all the fields.
  static Json answer(std::string_view line, std::string_view fields, int status = 0) {
    const auto pieces = split(line, '|');
    std::vector<std::string> words(pieces.begin(), pieces.end());
    words.emplace_back("--json");
    const Output output = kernary(words);
    EXPECT_EQ(output.status, status) << line << "\n" << output.err;
    Json json = Json::accept(output.out) ? output.json() : output.json_lines().at(0);
    expect_fields(json, fields);
    return json;
  }

  static void expect_fields(const Json& json, std::string_view fields) {
    for (const std::string_view field : split(fields, ' ')) {
      EXPECT_TRUE(json.contains(field)) << json << " lacks " << field;
    }
  }
};

TEST_F(ReleasedCommand, RunsTheExamplesOfItsManual) {
  const bench::RedisServer server;
  const std::string programs = fs::canonical("/proc/self/exe").parent_path();
  for (const char* name : {"a.npy", "b.npy"}) kernary({"run", "neg(f32[2,3])", "-o", name});
  fs::copy(data_path("release-0.1"), ".");
  for (const auto& [page, ending] :
       std::vector<std::pair<std::string, std::string>>{{"README", "model.kbundle"},
                                                        {"command", "hit"},
                                                        {"kernels", "-> f32[4,8]"},
                                                        {"ops", "-> f32[2,5]"},
                                                        {"forms", "-> bf16[8]"},
                                                        {"cache", "Removed"},
                                                        {"trust", "hit: tanh"},
                                                        {"fleet", "3 entries"}}) {
    if (fs::exists(page + ".cpp")) write("ops.cpp", read(page + ".cpp"));
    if (page == "fleet") {
      set_env("KERNARY_REMOTE", server.url() + "?timeout=60s");
      set_env("KERNARY_ALLOW_UNSIGNED", "1");  // The upgrade step.
    }
    const Output output = spawn({"/bin/sh", "-ec", "PATH=\"$0\"\n" + read(page + ".sh"), programs});
    EXPECT_EQ(output.status, 0) << page << ": " << output.err;
    EXPECT_THAT(output.out, HasSubstr(ending)) << page;
  }
}

TEST_F(ReleasedCommand, IsToldTheUpgradeStepForAnUnsignedRemote) {
  const bench::RedisServer server;
  write("m.txt", "neg(f32[2]@meta)");
  for (const std::string command : {"run|neg(f32[2]@meta)", "precompile|m.txt|-o|b", "doctor"}) {
    const std::string line = command + "|--remote|" + server.url();
    EXPECT_THAT(answer(line, "error", 2)["error"].get<std::string>(), HasSubstr("ALLOW_UNSIGNED"));
    answer(line + "|--allow-unsigned", "");
  }
}

TEST_F(ReleasedCommand, RunsAndExplainsCalls) {
  const Json run = answer("run|neg(f32[2])|-o|x.npy|--seed|1|--cache|c|--cache-size|1GB|--log",
                          "status compiles call outputs origin");
  expect_fields(run.at("outputs").at(0), "dtype sizes strides");
  answer("run|neg(x.npy)|--output|y.npy|--on-miss|background", "status");
  answer("run|abs(f32[2])|--on-miss|error", "status compiles guard differences error", 1);
  answer("explain|neg(f32[2])", "outputs status guard origin differences");
  answer("explain|neg(", "error", 2);
  const Json match =
      answer("match|neg(f32[N])|neg(f64[2])|--include-keys|Python|--exclude-keys|Autograd",
             "match differences", 1);
  expect_fields(match.at("differences").at(0), "argument field expected actual");
}

TEST_F(ReleasedCommand, BuildsAndInspectsBundles) {
  write("calls.txt", "neg(f32[2])\nneg(f32[3])");
  write("other.txt", "abs(f32[2])");
  fs::create_directory("ops");
  answer("keygen|k", "secret_file public_file public_key");
  answer("generalize|calls.txt|--kernels|ops", "calls");
  ASSERT_EQ(kernary({"generalize", "calls.txt", "-o", "m.json"}).status, 0);
  answer("precompile|m.json|-o|a|--target|native|--ignore|keys|-j|1|--depfile|d|--shard|1/1",
         "entries artifacts compiles");
  answer("precompile|m.json|--output|b|--jobs|1|--sign|k.key", "entries");
  answer("merge|a|b|-o|all|--sign|k.key", "entries artifacts");
  const Json verdict = answer("verify|all|--covers|other.txt|--trust|k.pub",
                              "ok uncovered gaps unused damage signer", 1);
  expect_fields(verdict.at("gaps").at(0), "call target guard differences");
  answer("ls|all", "guard target artifact bytes");
  answer("stats|all", "entries artifacts bytes code_bytes ops targets files");
  answer("show|neg(f32[7])|--bundle|all|-o|image",
         "guards plan source disassembly artifact target compiler bytes");
}

TEST_F(ReleasedCommand, LooksAfterTheMachine) {
  answer("ops|--remote|redis://127.0.0.1?read_only&expiry=1d&timeout=1s&retry=1m",
         "name origin declarations");
  expect_fields(answer("doctor", "checks").at("checks").at(0), "name ok detail advice");
  answer("gc|--max-size|1M|--max-age|30d", "removed_entries removed_artifacts bytes_left");
  answer("clear", "removed_entries removed_artifacts bytes_left");
  EXPECT_THAT(kernary({"--version"}).out, ::testing::StartsWith("kernary "));
}

}  // namespace
}  // namespace kernary::test
