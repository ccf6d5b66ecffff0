#include <kernary/checks.h>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// Strings and paths that would mean something if they were pasted into SQL, C++ or JSON.
using OddText = Sandbox;

TEST_F(OddText, InAStringReachesTheBodyARecordingAndABundle) {
  // Each with a C++ literal for it, written by another rule than Kernary's.
  const std::vector<std::pair<std::string, std::string>> strings = {
      {"'); DROP TABLE entries; --", R"("'); DROP TABLE entries; --")"},
      {"\")); #error\n#error\r// */ \\", R"("\")); #error\n#error\r// */ \\")"},
      {"?\?/ \\u0041 {} %s\t\1"
       "1",
       R"("?\?/ \\u0041 {} %s\t\1" "1")"},
      {"\xFF\xC3 é\u2028", R"("\xFF\xC3 é\u2028")"},
      {"a.npy", R"("a.npy")"},
  };
  std::string body;
  for (std::size_t i = 0; i < strings.size(); ++i) {
    body += fmt::format("if (s == {}) return {};\n", strings[i].second, i + 1);
  }
  write("f.cpp", "#pragma kernary elementwise f(Tensor x, str s)\nfloat f(float, Choice s) {\n" +
                     body + "return 0; }");
  const Tensor x = make_tensor(DType::f32, {0});
  const auto expect_each = [&](const CacheOptions& options) {
    const Op f = Cache(options).op("f");
    for (std::size_t i = 0; i < strings.size(); ++i) {
      EXPECT_THAT(values_of(f(x, strings[i].first)), ElementsAre(i + 1));
    }
    EXPECT_THAT([&] { f(x, std::string("a.npy\0b", 7)); }, Fails("NUL"));
  };
  expect_each({.kernels = {"f.cpp"}, .record = "calls"});
  expect_each({.kernels = {"f.cpp"}, .on_miss = OnMiss::error});
  EXPECT_EQ(testing::read_calls("calls").size(), strings.size());

  ASSERT_EQ(kernary({"generalize", "calls", "--kernels", "f.cpp", "-o", "m.json"}).status, 0);
  const fs::path built = bundle(read("m.json"));
  expect_each({.dir = "empty", .bundles = {built}, .on_miss = OnMiss::error});
  std::vector<std::string> listed;
  for (const Json& row : kernary({"ls", built, "--json"}).json_lines()) {
    listed.push_back(
        std::get<std::string>(parse_guard(row["guard"].get<std::string>()).arguments.at(1).value));
  }
  for (const auto& [text, literal] : strings) EXPECT_THAT(listed, ::testing::Contains(text));
}

TEST_F(OddText, InAPathReachesNoSource) {
  const fs::path folder = "a\"\n#error */ ?\?/ \\ '; \xFF {}";
  write(folder / "k.h", "constexpr float k = 3;");
  write(folder / "f.cpp",
        "#include \"k.h\"\n#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return k * "
        "x; }");
  EXPECT_THAT(values_of(Cache({.kernels = {folder}}).op("f")(make_tensor(DType::f32, {2}))),
              ElementsAre(6));
  EXPECT_THAT(kernary({"generalize", "-", "--kernels", folder, "-o", "m.json"}, "f(f32[1])").err,
              HasSubstr("which is not UTF-8"));

  write(folder / "k.h", "oops");
  const Output broken = kernary({"run", "f(f32[1])", "--kernels", folder, "--json"});
  EXPECT_THAT(broken.err, HasSubstr((folder / "k.h:1:").string()));
  EXPECT_THAT(broken.json()["error"].get<std::string>(), HasSubstr("\uFFFD {}/k.h:1:"));
}

TEST_F(OddText, InAnOpsNameIsOnlyUnknown) {
  Cache cache({.bundles = {bundle("neg(f32[N])")}});
  for (const std::string& name : {std::string("neg' OR '1'='1"), std::string("ne%"),
                                  std::string("../ops/neg"), std::string("neg\0", 4)}) {
    EXPECT_THAT([&] { static_cast<void>(cache.op(name)); },
                Fails("unknown op '" + printable(name)));
  }
}

}  // namespace
}  // namespace kernary::test
