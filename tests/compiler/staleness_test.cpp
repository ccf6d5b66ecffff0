#include "cache/guard/notation.h"
#include "cache/store/store.h"
#include "cache/types/target.h"
#include "compiler/driver/installation.h"
#include "tests/support/guards.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Staleness : public Sandbox {
 protected:
  Staleness() {
    write_kernel("");
    write("ops/a.h", "#include \"deeper/b.h\"\n");
    write("ops/deeper/b.h", "constexpr float factor = 2;\n");
    write("ops/plain.cpp",
          "#pragma kernary elementwise plain(Tensor x)\nfloat plain(float x) { return x; }");
  }

  static void write_kernel(const std::string& clauses) {
    write("ops/scale.cpp", "#include \"a.h\"\n#pragma kernary elementwise scale(Tensor x) " +
                               clauses + "\nfloat scale(float x) { return x * factor; }\n");
  }
  static Cache cache() { return Cache({.kernels = {"ops"}}); }
  static double scaled() {
    return values_of(cache().op("scale")(make_tensor(DType::f32, {10})))[0];
  }
  static Field reason() { return cache().explain("scale(f32[1])").differences.at(0).field; }
};

TEST_F(Staleness, ANestedHeaderCountsEvenWithItsSizeAndTimeKept) {
  EXPECT_EQ(scaled(), 20);
  cache().preload("plain(f32[1])");
  const auto time = fs::last_write_time("ops/deeper/b.h");
  write("ops/deeper/b.h", "constexpr float factor = 3;\n");
  fs::last_write_time("ops/deeper/b.h", time);
  EXPECT_EQ(reason(), Field::source);
  EXPECT_EQ(scaled(), 30);
  EXPECT_TRUE(cache().explain("plain(f32[1])").hit);
}

TEST_F(Staleness, AnotherOptionIsAMiss) {
  scaled();
  write_kernel(R"(options("-DUNUSED"))");
  EXPECT_EQ(reason(), Field::source);
}

TEST_F(Staleness, AnotherCompilerIsAMissAndACopyOfTheSameIsNot) {
  scaled();
  fs::copy(worker_folder(), "workers");
  set_env("KERNARY_WORKER_DIR", "workers");
  EXPECT_TRUE(cache().explain("scale(f32[1])").hit);
  write("workers/kernary-llvm-worker", read("workers/kernary-llvm-worker") + "patched");
  EXPECT_EQ(reason(), Field::compiler);
  EXPECT_EQ(scaled(), 20);
}

TEST_F(Staleness, AnotherCpuIsAMiss) {
  if (Target::native().level() < 3) GTEST_SKIP() << "this CPU runs only one target";
  scaled();
  set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v2");
  EXPECT_EQ(reason(), Field::target);
  EXPECT_EQ(scaled(), 20);
}

TEST_F(Staleness, MovingSourcesCacheAndHomeStillHits) {
  set_env("KERNARY_CACHE_DIR", std::nullopt);
  set_env("XDG_CACHE_HOME", std::nullopt);
  set_env("HOME", (root() / "home").string());
  scaled();
  fs::rename("home", "new home");
  fs::rename("ops", "moved");
  set_env("HOME", (root() / "new home").string());
  EXPECT_TRUE(Cache({.kernels = {"moved"}}).explain("scale(f32[1])").hit);
}

TEST_F(Staleness, AHashCollisionStillRunsTheRightKernel) {
  Cache().preload("neg(f64[2])");
  Cache().preload("abs(f32[2])");
  const auto store = Store::open_cache("cache/cache-v2.sqlite");
  for (const char* other : {"neg(f64[2])", "abs(f32[2])"}) {
    Entry impostor = store->entries_at(key_of(bound(other))).at(0);
    impostor.key = key_of(bound("neg(f32[2])"));
    store->insert(impostor);
  }
  EXPECT_THAT(values_of(Cache().op("neg")(make_tensor(DType::f32, {1, -2}))), ElementsAre(-1, 2));
}

TEST_F(Staleness, ABrokenKernelFailsTheSameWayUntilItIsMended) {
  write("ops/deeper/b.h", "\nconstexpr float factor = oops;\n");
  const Op scale = cache().op("scale");
  const Tensor x = make_tensor(DType::f32, {10});
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_THAT([&] { scale(x); }, Fails<CompileError>("ops/deeper/b.h:2:", "oops"));
  }
  EXPECT_THAT(Store::open_cache("cache/cache-v2.sqlite")->artifact_keys(), IsEmpty());
  write("ops/deeper/b.h", "constexpr float factor = 5;\n");
  EXPECT_EQ(values_of(scale(x))[0], 50);
}

}  // namespace
}  // namespace kernary::test
