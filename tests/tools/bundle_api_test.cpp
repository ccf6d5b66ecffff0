#include <kernary/bundle.h>

#include <thread>

#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

class BundleApi : public Sandbox {
 protected:
  static Manifest guards(const std::vector<std::string>& texts) { return manifest_of(texts); }

  static std::optional<ErrorCode> code_of(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      return error.code();
    }
    return std::nullopt;
  }

  static std::vector<std::string> expanded(const std::string& call, const std::string& values) {
    std::vector<std::string> texts;
    const std::string json = R"({"calls": [{"call": ")" + call + R"(", "for": {"X": )" + values;
    for (const Manifest::Item& item : parse_manifest(json + "}}]}").calls)
      texts.push_back(item.text);
    return texts;
  }
};

TEST_F(BundleApi, GoesFromRecordingsToAVerifiedBundle) {
  const Manifest recording = guards({"neg(f32[2])", "neg(f32[5])", "neg( f32[5] )"});
  const auto [manifest, calls, fixed] = generalize({&recording, 1});
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(to_text(manifest), "neg(f32[A])  # 2 calls, A from 2 to 5");
  const BundleSummary built = precompile(parse_manifest(to_json(manifest)), "a");
  EXPECT_TRUE(built.entries == 1 && built.artifacts == 1 && built.compiles == 1);
  precompile(guards({"abs(f32[N])"}), "b");
  EXPECT_EQ(merge_bundles(std::vector<fs::path>{"a", "b"}, "all").entries, 2);

  const Verification found = verify_bundle("all", guards({"neg(f32[9])", "neg(f64[9])"}));
  EXPECT_TRUE(!found.ok() && found.damage.empty() && found.checked == 2);
  EXPECT_EQ(found.uncovered.at(0).gaps.at(0).differences.at(0).field, Field::dtype);
  EXPECT_THAT(found.unused, ElementsAre("abs(f32[N])"));
  const Cache cache({.bundles = {"all"}, .on_miss = OnMiss::error});
  EXPECT_THAT(values_of(cache.op("neg")(make_tensor(DType::f32, {1, 2, 3}))),
              ElementsAre(-1, -2, -3));
}

TEST_F(BundleApi, ErrorsHaveCodes) {
  write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return y; }");
  EXPECT_EQ(code_of([] { read_manifest("absent"); }), ErrorCode::io);
  EXPECT_EQ(code_of([] { parse_manifest("{"); }), ErrorCode::invalid_argument);
  EXPECT_EQ(code_of([] { precompile(guards({"neg(f32[2])"}), "f.cpp/no/b"); }), ErrorCode::io);
  EXPECT_EQ(code_of([] { precompile(guards({"nope()"}), "b"); }), ErrorCode::invalid_argument);
  EXPECT_THAT([] { precompile(guards({"f(f32[2])"}), "b", {.cache = {.kernels = {"f.cpp"}}}); },
              Fails<CompileError>("manifest:1: ", "f.cpp:2:"));
  precompile(guards({"neg(f32[2])"}), "b");
  execute_sql("b", "UPDATE artifacts SET image = x'00'");
  EXPECT_EQ(code_of([] { merge_bundles(std::vector<fs::path>{"b"}, "c"); }), ErrorCode::damaged);
  EXPECT_FALSE(verify_bundle("b").ok());
}

TEST_F(BundleApi, ReportsProgressOnTheCallersThread) {
  std::vector<std::size_t> reports;
  const auto progress = [&, caller = std::this_thread::get_id()](std::size_t done,
                                                                 std::size_t total) {
    EXPECT_TRUE(total == 2 && std::this_thread::get_id() == caller);
    reports.push_back(done);
  };
  precompile(guards({"neg(f32[N])", "abs(f32[N])"}), "b", {.progress = progress});
  EXPECT_TRUE(std::ranges::is_sorted(reports) && reports.back() == 2);
}

TEST_F(BundleApi, ALiteralIsAnArgumentButNeverASize) {
  EXPECT_THAT(expanded("clamp(f32[N], X, 2)", "[null, 1.5]"),
              ElementsAre("clamp(f32[N], none, 2)", "clamp(f32[N], 1.5, 2)"));
  EXPECT_THAT(expanded("f(f32[2]{requires_grad=X}, [X])", "[true]"),
              ElementsAre("f(f32[2]{requires_grad=true}, [true])"));
  for (const char* call : {"neg(f32[B,X])", "neg(f32 [X])", "neg(f32[2]{strides=[X]})",
                           "cat([f32[2], f32[X]])", "neg(f32[N]) where X<4"}) {
    for (const std::string value : {"null", "true", "false"}) {
      EXPECT_THAT([&] { expanded(call, "[4, " + value + "]"); }, Fails(value, "needs a size"));
    }
  }
  EXPECT_THAT([] { expanded("f(X)", "[[0, 1]]"); }, Fails("a list", "as a string"));
  EXPECT_THAT([] { expanded("f(X)", "[{}]"); }, Fails("an object"));
  EXPECT_THAT([] { expanded("f(X)", "[1e999]"); }, Fails("too large"));
  EXPECT_THAT([] { expanded("f(X)", "null"); }, Fails("needs a list of values"));
  for (const char* json : {R"({"targets": null})", R"({"calls": [null]})", R"({"kernels": [null]})",
                           R"({"calls": [{"call": null}]})", R"({"calls": [{"for": null}]})"}) {
    EXPECT_THAT([&] { parse_manifest(json); }, Fails("manifest:1: ", "must"));
  }
}

using InterruptedBuild = GatedCompilers;

TEST_F(InterruptedBuild, StopsItsCompilersAndKeepsTheOldBundle) {
  write("b", "old");
  const auto progress = [](std::size_t /*done*/, std::size_t /*total*/) {
    await_compilers(2);
    throw std::domain_error("stop");
  };
  EXPECT_THROW(precompile(parse_manifest("neg(f32[N])\nabs(f32[N])\nexp(f32[N])"), "b",
                          {.jobs = 2, .progress = progress}),
               std::domain_error);
  EXPECT_EQ(read("b"), "old");
}

}  // namespace
}  // namespace kernary::test
