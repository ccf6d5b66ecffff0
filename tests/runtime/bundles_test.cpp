#include "cache/store/store.h"
#include "cache/types/target.h"
#include "tests/support/allocations.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Bundles : public Sandbox {
 protected:
  static Cache serving(std::vector<fs::path> bundles, std::vector<fs::path> kernels = {}) {
    return Cache(
        {.bundles = std::move(bundles), .kernels = std::move(kernels), .on_miss = OnMiss::error});
  }
  static fs::path scale_bundle(int factor, const fs::path& name) {
    write("scale.cpp",
          "#pragma kernary elementwise scale(Tensor x)\nfloat scale(float x) { return " +
              std::to_string(factor) + " * x; }");
    return bundle("scale(f32[N]) where N<=8", name, {"--kernels", "scale.cpp"});
  }
  /// Rewrites each entry of a bundle with a sound checksum, as another release might have made it.
  static void rewrite(const fs::path& file, const std::function<void(Entry&)>& change) {
    std::vector<Entry> entries;
    Store::open_bundle(file)->for_each_entry([&](const Entry& entry) { entries.push_back(entry); });
    execute_sql(file, "DELETE FROM entries");
    for (Entry& entry : entries) {
      change(entry);
      Store::open_cache(file)->insert(entry);
    }
  }

  Tensor x = make_tensor(DType::f32, {1, 2});
};

TEST_F(Bundles, ServeWithNoSourcesCompilerPathOrCache) {
  fs::rename(scale_bundle(3, "built"), "moved");
  fs::remove("scale.cpp");
  uninstall_compilers();
  set_env("PATH", "");
  set_env("KERNARY_BUNDLES", "moved");
  const Cache cache({.on_miss = OnMiss::error});
  EXPECT_THAT(values_of(cache.op("scale")(x)), ElementsAre(3, 6));
  EXPECT_EQ(cache.stats().hits, 1);
  EXPECT_FALSE(fs::exists("cache"));
}

TEST_F(Bundles, LoadFromMemoryAndStack) {
  const std::string bytes = read(scale_bundle(3, "gone"));
  fs::remove("gone");
  const Cache cache({.bundles = {bundle("neg(f32[N])")},
                     .embedded_bundles = {std::as_bytes(std::span(bytes))},
                     .on_miss = OnMiss::error});
  EXPECT_THAT(values_of(cache.op("neg")(cache.op("scale")(x))), ElementsAre(-3, -6));
  EXPECT_THAT([&] { Cache({.embedded_bundles = {std::as_bytes(std::span("no bundle"))}}); },
              Fails("embedded bundle 1"));
}

TEST_F(Bundles, OneSymbolicGuardServesSizesFromZeroButNoTranspose) {
  const Op add = serving({bundle("add(f32[A,B], f32[B])")}).op("add");
  for (const std::int64_t rows : {0, 1, 2, 17}) {
    for (const std::int64_t columns : {0, 1, 2, 17}) {
      const Tensor a = make_tensor(TensorMeta(DType::f32, {rows, columns}));
      const Tensor b = make_tensor(TensorMeta(DType::f32, {columns}));
      std::vector<double> expected;
      for (const Index& at : all_indices(a.sizes())) {
        set_element(a, at, static_cast<double>(100 * at[0]));
        set_element(b, at, static_cast<double>(at[1]));
        expected.push_back(static_cast<double>((100 * at[0]) + at[1]));
      }
      const Tensor sum = add(a, b);
      EXPECT_EQ(values_of(sum), expected);
      EXPECT_EQ(to_string(sum), to_string(a));
    }
  }
  const Tensor transposed = make_tensor(TensorMeta(DType::f32, {2, 2}, {.strides = {1, 2}}));
  EXPECT_THAT([&] { add(transposed, x); }, Fails<MissError>("strides are [1,2]"));
}

TEST_F(Bundles, AFreeStrideNeverLetsOutOverlapItself) {
  const Op neg = serving({bundle("neg(f32[N], out=f32[N]{strides=[*]})")}).op("neg");
  const Tensor repeated = make_tensor(TensorMeta(DType::f32, {2}, {.strides = {0}}));
  EXPECT_THAT([&] { neg(x, out(repeated)); }, Fails("overlaps itself"));
}

TEST_F(Bundles, AStoredNumberHitsOnlyItself) {
  const Op mul =
      serving(
          {bundle(
              "mul(f32[2], 0.0)\nmul(f32[2], nan)\nmul(f32[2], 1)\nmul(f32[2], 9007199254740992)")})
          .op("mul");
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(mul.ready(x, 0.0) && mul.ready(x, NAN) && mul.ready(x, 1) &&
                mul.ready(x, std::int64_t{1} << 53));
    EXPECT_FALSE(mul.ready(x, -0.0) || mul.ready(x, 1.0) || mul.ready(x, true) ||
                 mul.ready(x, (std::int64_t{1} << 53) + 1));
  }
}

TEST_F(Bundles, TheTightestGuardWinsInAnyOrderOfLoading) {
  const fs::path a = bundle("neg(f32[A,B])\nneg(f32[2,N])\nneg(f32[2,3]{keys=*})", "a");
  const fs::path b =
      bundle("neg(f32[N,4])\nneg(f32[2,3])\nneg(f32[2,9]{keys=*,requires_grad=*})", "b");
  for (const Cache& cache : {serving({a, b}), serving({b, a})}) {
    EXPECT_EQ(cache.explain("neg(f32[2,3])").guard, "neg(f32[2,3])");
    EXPECT_EQ(cache.explain("neg(f32[2,9])").guard, "neg(f32[2,9]{requires_grad=*,keys=*})");
    EXPECT_EQ(cache.explain("neg(f32[2,4])").guard, "neg(f32[2,N])");
    EXPECT_EQ(cache.explain("neg(f32[3,4])").guard, "neg(f32[N,4])");
    EXPECT_EQ(cache.explain("neg(f32[3,5])").guard, "neg(f32[A,B])");
  }
}

TEST_F(Bundles, RunTheBestTargetThatTheHostSupports) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "this needs x86-64";
  bundle(
      R"j({"targets": ["x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"], "calls": ["neg(f32[N])"]})j");
  const int best = Target::native().level();
  for (const int cap : {2, 3, 4}) {
    set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v" + std::to_string(cap));
    EXPECT_EQ(
        kernary({"show", "neg(f32[2])", "--bundle", "test.kbundle", "--json"}).json()["target"],
        "x86-64-v" + std::to_string(std::min(cap, best)));
    EXPECT_THAT(values_of(serving({"test.kbundle"}).op("neg")(x)), ElementsAre(-1, -2));
  }
  bundle("neg(f32[N])", "v4", {"--target", "x86-64-v4", "--target", "aarch64"});
  set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v" + std::to_string(std::min(best, 3)));
  EXPECT_THAT([&] { serving({"v4"}).op("neg")(x); }, Fails<MissError>("x86-64-v4", "lacks avx"));
}

TEST_F(Bundles, MissOnSourceIfTheLoadedFileHasChanged) {
  scale_bundle(3, "old");
  EXPECT_TRUE(serving({"old"}, {"scale.cpp"}).explain("scale(f32[2])").hit);
  scale_bundle(4, "new");
  EXPECT_THAT(serving({"old"}, {"scale.cpp"}).explain("scale(f32[2])").differences,
              ElementsAre(::testing::Field(&Difference::field, Field::source)));
  EXPECT_THAT(values_of(Cache({.bundles = {"old"}, .kernels = {"scale.cpp"}}).op("scale")(x)),
              ElementsAre(4, 8));
  EXPECT_THAT([] { serving({"old", "new"}); },
              Fails("old and new", "different sources of the op scale"));
}

TEST_F(Bundles, AreNeverCompiledFrom) {
  const Cache cache({.bundles = {scale_bundle(3, "scale")}});
  cache.preload("scale(f32[9])");  // The bundle's artifact does for any size.
  EXPECT_THAT([&] { cache.preload("scale(f64[2])"); },
              Fails<MissError>("dtype is f64", "kernel file"));
  EXPECT_EQ(cache.stats().compiles, 0);
}

TEST_F(Bundles, KeepServingABuiltInUntilItsRevisionIsRaised) {
  rewrite(bundle("neg(f32[N])"),
          [](Entry& entry) { entry.source = entry.compiler = "of another release"; });
  EXPECT_THAT(values_of(serving({"test.kbundle"}).op("neg")(x)), ElementsAre(-1, -2));
  rewrite("test.kbundle", [](Entry& entry) { --entry.revision; });
  EXPECT_THAT([&] { serving({"test.kbundle"}).op("neg")(x); },
              Fails<MissError>("source is revision"));
}

TEST_F(Bundles, NeverTakeAUsersOpForTheBuiltInOfItsName) {
  write("neg.cpp",
        "#pragma kernary elementwise neg(Tensor self)\nfloat neg(float x) { return x; }");
  for (const char* damage : {"DELETE FROM ops", "UPDATE ops SET built_in = 1"}) {
    execute_sql(bundle("neg(f32[N])", "own", {"--kernels", "neg.cpp"}), damage);
    EXPECT_THAT([&] { Cache({.bundles = {"own"}}).op("neg")(x); }, Fails("own", "declaration"));
  }
}

TEST_F(Bundles, SkipEntriesWithNamesFromALaterRelease) {
  const std::vector<std::function<void(Entry&)>> changes = {
      [](Entry& entry) { entry.target = "riscv64"; },
      [](Entry& entry) {
        entry.recipe =
            R"({"version": 1, "abi": 1, "outputs": [], "launches": [], "in_place": true})";
      },
      [](Entry& entry) { entry.guard = "neg(f8[2])"; },
      [](Entry& entry) { entry.guard = "neg(f32[2]{keys=[Future]})"; },
      [](Entry& entry) { entry.recipe = R"({"version": 2, "abi": 1})"; }};
  for (const auto& change : changes) {
    rewrite(bundle("neg(f32[2])", "later"), change);
    EXPECT_EQ(serving({"later", bundle("neg(f32[N])")}).explain("neg(f32[2])").guard,
              "neg(f32[N])");
  }
}

TEST_F(Bundles, NeverRunWrongCodeWhicheverByteIsFlipped) {
  const std::string sound = read(bundle("neg(f32[N])\nabs(f32[N])"));
  ::testing::internal::CaptureStderr();
  int refused = 0;
  for (std::size_t at = 0; at < sound.size(); at += at < 120 ? 1 : 7) {
    if (at >= 120 && sound[at] == 0) continue;
    std::string damaged = sound;
    damaged[at] ^= 4;
    try {
      const Cache cache(
          {.embedded_bundles = {std::as_bytes(std::span(damaged))}, .on_miss = OnMiss::error});
      EXPECT_THAT(values_of(cache.op("neg")(x)), ElementsAre(-1, -2)) << at;
    } catch (const Error&) {
      ++refused;
    }
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, 50);
}

TEST_F(Bundles, ManyFixedValuesOfOneNumberAllStayRemembered) {
  std::string manifest;
  for (int factor = 0; factor < 200; ++factor)
    manifest += "mul(f32[2], " + std::to_string(factor) + ")\n";
  const Op mul = serving({bundle(manifest)}).op("mul");
  const auto allocations_in_a_round = [&] {
    const std::int64_t before = allocations_made();
    for (int factor = 0; factor < 200; ++factor) EXPECT_TRUE(mul.ready(x, factor));
    return allocations_made() - before;
  };
  EXPECT_GT(allocations_in_a_round(), 0);
  EXPECT_EQ(allocations_in_a_round(), 0);
}

}  // namespace
}  // namespace kernary::test
