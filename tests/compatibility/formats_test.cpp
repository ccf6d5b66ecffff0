// The second promise: what a release stored opens whole, and hits, in every later one.
// The samples are never made again.

#include "cache/recipe/recipe.h"
#include "cache/store/store.h"
#include "cache/types/target.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

constexpr const char* signer =
    "kernary-public-d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";

class Format1 : public Sandbox {
 protected:
  static fs::path sample(const std::string& name) { return data_path("format-1/" + name); }

  static void check_every_form(const Cache& cache) {
    const Tensor x = make_tensor(DType::f32, {1, 2, 3});
    EXPECT_THAT(values_of(cache.op("add")(x, x, arg("alpha", 0.5))), ElementsAre(1.5, 3, 4.5));
    EXPECT_THAT(values_of(cache.op("triple")(x)), ElementsAre(3, 6, 9));
    EXPECT_EQ(cache.op("triple")(TensorMeta(DType::f32, {2}, {.device = Device::meta()})).numel(),
              2);

    const auto quotient = [&](int y) {
      return values_of(cache.op("quotient")(make_tensor(DType::i32, {1, 7}), y, 15,
                                            arg("way", "up"), arg("scale", 10)));
    };
    EXPECT_THAT(quotient(2), ElementsAre(15, 40));
    EXPECT_THAT([&] { quotient(0); }, Fails("y has a zero"));

    // Long enough to be cut into parts, which takes a workspace.
    std::vector<float> twos(1 << 20, 2);
    EXPECT_THAT(values_of(cache.op("squares")(TensorView(twos.data(), {1 << 20}))),
                ElementsAre(1 << 22));
    EXPECT_THAT(values_of(cache.op("centre")(TensorView(x.data<float>(), {1, 3}))),
                ElementsAre(-1, 0, 1));
    EXPECT_THAT(values_of(cache.op("outer")(TensorView(x.data<float>(), {2}, {.strides = {2}}), x)),
                ElementsAre(1, 2, 3, 3, 6, 9));
    EXPECT_THAT([&] { cache.op("outer")(TensorView(twos.data(), {1001}), x); }, Fails("too long"));

    const std::vector list = {make_tensor(DType::f32, {1, 2}), make_tensor(DType::f32, {4})};
    cache.op("foreach_triple")(list, out(list));
    cache.op("step")(
        list, std::vector{make_tensor(DType::f32, {2, 2}), make_tensor(DType::f32, {4})}, 0.5);
    EXPECT_THAT(values_of(list[0]), ElementsAre(2, 5));
    EXPECT_THAT(values_of(list[1]), ElementsAre(10));
    cache.op("index_put")(x, std::vector{make_tensor(DType::i64, {-1})}, list[1], out(x));
    EXPECT_THAT(values_of(x), ElementsAre(1, 2, 10));
  }
};

TEST_F(Format1, TheBundleServesUnderItsSignature) {
  check_every_form(
      Cache({.bundles = {sample("sample.kbundle")}, .on_miss = OnMiss::error, .trust = {signer}}));
}

TEST_F(Format1, TheBundleIsWholeAndMerges) {
  EXPECT_EQ(kernary({"verify", sample("sample.kbundle"), "--trust", signer}).status, 0);
  int entries = 0;
  Store::open_bundle(sample("sample.kbundle"))->for_each_entry([&](const Entry& entry) {
    EXPECT_NO_THROW(parse_recipe(entry.recipe)) << entry.guard;
    ++entries;
  });
  EXPECT_EQ(entries, 23);
  EXPECT_EQ(kernary({"ls", sample("sample.kbundle"), "--json"}).json_lines().size(), 23);
  EXPECT_THAT(kernary({"show", "triple(f32[3])", "--bundle", sample("sample.kbundle")}).out,
              HasSubstr("triple"));
  write("gpu.txt", "mul(c128[5]@cuda, c128[])");
  EXPECT_EQ(kernary({"verify", sample("sample.kbundle"), "--covers", "gpu.txt"}).status, 0);
  ASSERT_EQ(kernary({"merge", sample("sample.kbundle"), bundle("neg(f32[N])"), "-o", "all"}).status,
            0);
  check_every_form(Cache({.bundles = {"all"}, .on_miss = OnMiss::error}));
  EXPECT_EQ(kernary({"stats", "all", "--json"}).json()["entries"], 24);
  kernary({"keygen", "k"});
  kernary(
      {"merge", sample("sample.kbundle"), "-o", "resigned", "--trust", signer, "--sign", "k.key"});
  EXPECT_EQ(kernary({"verify", "resigned", "--trust", "k.pub"}).status, 0);
  check_every_form(Cache({.bundles = {"resigned"}, .on_miss = OnMiss::error, .trust = {"k.pub"}}));
}

TEST_F(Format1, TheKernelFileCompiles) {
  check_every_form(Cache({.kernels = {sample("ops.cpp")}}));
}

TEST_F(Format1, TheCacheServesAndTakesMore) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "it is for x86-64";
  write("cache/cache-v1.sqlite", read(sample("cache-v1.sqlite")));
  fs::permissions("cache", fs::perms::owner_all);
  ASSERT_EQ(kernary({"run", "neg(f32[2])"}).err, "");
  EXPECT_THAT(kernary({"ls"}).out, AllOf(HasSubstr("triple(f32[3])"), HasSubstr("neg(f32[2])")));
  uninstall_compilers();
  const Cache cache({.kernels = {sample("ops.cpp")}, .on_miss = OnMiss::error});
  const Tensor x = make_tensor(DType::f32, {1, 2, 3});
  EXPECT_THAT(values_of(cache.op("triple")(x)), ElementsAre(3, 6, 9));
  EXPECT_THAT(values_of(cache.op("squares")(x)), ElementsAre(14));
  EXPECT_TRUE(cache.explain("neg(f32[2])").hit);
}

class Format2 : public Sandbox {
 protected:
  void SetUp() override { fs::copy(data_path("format-2"), "sample", fs::copy_options::recursive); }

  static void check_results(const Cache& cache) {
    const std::vector parts = cache.op("split").run_all(make_tensor(DType::f32, {2.5, -0.25}));
    EXPECT_THAT(values_of(parts[0]), ElementsAre(2, -1));
    EXPECT_THAT(values_of(parts[1]), ElementsAre(0.5, 0.75));

    // The weights are [[1, 2, 3], [-1, 0, 1]], and the bias is [10, -1].
    std::vector<float> x = {1, 2, 5, -4, 0, -3};
    const Tensor totals = make_tensor(DType::f32, {100, 200});
    EXPECT_THAT(values_of(cache.op("layer")(TensorView(x.data(), {2, 3}), totals)),
                ElementsAre(30, 3, 0, 0));
    EXPECT_THAT(values_of(totals), ElementsAre(133, 200));
  }

  static void check_bundle(const Cache& cache) {
    check_results(cache);
    std::vector<float> x(27);
    const Tensor nine = make_tensor(DType::f32, std::vector<double>(9));
    EXPECT_THAT([&] { cache.op("layer")(TensorView(x.data(), {9, 3}), nine); }, Fails("too large"));
    EXPECT_THAT(values_of(cache.op("block_size")(nine)), ElementsAre(16));
  }
};

TEST_F(Format2, TheBundleServesUnderItsSignature) {
  uninstall_compilers();
  check_bundle(
      Cache({.bundles = {"sample/sample.kbundle"}, .on_miss = OnMiss::error, .trust = {signer}}));
}

TEST_F(Format2, TheBundleIsWholeAndMerges) {
  EXPECT_EQ(kernary({"verify", "sample/sample.kbundle", "--trust", signer}).status, 0);
  int entries = 0;
  int products = 0;
  Store::open_bundle("sample/sample.kbundle")->for_each_entry([&](const Entry& entry) {
    for (const Recipe::Launch& launch : parse_recipe(entry.recipe).launches)
      products += launch.product ? 1 : 0;
    ++entries;
  });
  EXPECT_EQ(entries, 8);
  EXPECT_EQ(products, 1);
  ASSERT_EQ(
      kernary({"merge", "sample/sample.kbundle", data_path("format-1/sample.kbundle"), "-o", "all"})
          .status,
      0);
  write("gpu.txt", "matmul(f32[2,3]@cuda, f32[3,4]@cuda)\nscale(f32[5]@cuda, 2.0)");
  EXPECT_EQ(kernary({"verify", "sample/sample.kbundle", "--covers", "gpu.txt"}).status, 0);
  check_bundle(Cache({.bundles = {"all"}, .on_miss = OnMiss::error}));
}

TEST_F(Format2, TheKernelFileAndItsChoicesBuild) {
  write("sample/sample.txt", "split(f32[N])\nblock_size(f32[N])\nlayer(f32[B,3], f32[B])");
  const Output built = kernary({"precompile", "sample/sample.txt", "-o", "built", "--kernels",
                                "sample/ops.cpp", "--target", "x86-64-v2", "--target", "aarch64"});
  ASSERT_EQ(built.status, 0) << built.err;
  check_bundle(Cache({.bundles = {"built"}, .on_miss = OnMiss::error}));
}

TEST_F(Format2, TheCacheServesAndTakesMore) {
  if (Target::native().family() != Target::Family::x86_64) GTEST_SKIP() << "it is for x86-64";
  fs::rename("sample", "cache");
  fs::permissions("cache", fs::perms::owner_all);
  ASSERT_EQ(kernary({"run", "neg(f32[2])"}).err, "");
  uninstall_compilers();
  const Cache cache({.kernels = {"cache/ops.cpp"}, .on_miss = OnMiss::error});
  check_results(cache);
  EXPECT_TRUE(cache.explain("neg(f32[2])").hit);
}

}  // namespace
}  // namespace kernary::test
