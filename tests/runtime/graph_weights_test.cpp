// A graph's weights on their way through bundles, the writable cache and the remote.

#include <fstream>

#include "cache/store/signing.h"
#include "tests/support/fleet.h"
#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

class GraphWeights : public Fleet {
 protected:
  GraphWeights() {
    write("source/model.kgraph",
          "#pragma kernary graph model(f32[N] x) -> y weights(\"w.safetensors\")\n"
          "{\n  y = cumsum(mul(x, weight(\"scale\")), 0)\n}\n");
    write_scale(2);
  }

  static void write_scale(float scale) {
    std::string header = R"({"scale":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
    header.resize(64, ' ');
    write("source/w.safetensors", std::string("\x40\0\0\0\0\0\0\0", 8) + header +
                                      std::string(reinterpret_cast<char*>(&scale), sizeof scale));
  }

  static fs::path build(const std::string& folder, std::vector<std::string> options = {}) {
    options.insert(options.end(), {"--kernels", "source/model.kgraph"});
    return bundle("model(f32[N])", folder + "/model.kbundle", options);
  }

  static fs::path weights_in(const fs::path& folder) {
    for (const auto& item : fs::directory_iterator(folder)) {
      if (item.path().extension() == ".safetensors") return item.path();
    }
    throw Error("there are no weights in " + folder.string());
  }

  static std::vector<double> run(const Cache& cache) {
    return values_of(cache.op("model")(make_tensor(DType::f32, {1, 2, 3})));
  }
};

TEST_F(GraphWeights, ABundleServesWithNoSourceOrCompilerWhereverItIsMoved) {
  build("dist");
  fs::rename("dist", "moved");
  fs::remove_all("source");
  uninstall_compilers();
  const Cache cache({.bundles = {"moved/model.kbundle"}});
  EXPECT_THAT(run(cache), ElementsAre(2, 6, 12));
  EXPECT_THAT(read("/proc/self/maps"),
              ::testing::ContainsRegex("r--s[^\n]*" + weights_in("moved").filename().string()));
  EXPECT_THAT([&] { cache.preload("model(f32[3]{requires_grad})"); },
              Fails<MissError>("requires_grad"));
}

TEST_F(GraphWeights, WrongWeightsAreAnErrorThoughTheSourceIsThere) {
  const SecretKey key = SecretKey::generate();
  const fs::path path = build("dist", {"--sign", key.text()});
  write_scale(3);
  build("other");
  write_scale(2);
  const fs::path file = weights_in("dist");
  const auto expect_refusal = [&](const char* cause) {
    for (const auto& trust : {std::vector<std::string>(), {key.public_key().text()}}) {
      const Cache cache({.bundles = {path}, .kernels = {"source/model.kgraph"}, .trust = trust});
      for (int attempt = 0; attempt < 2; ++attempt) {
        EXPECT_THAT([&] { run(cache); }, Fails(file.filename().string(), cause));
      }
    }
  };
  fs::remove(file);
  expect_refusal("missing");
  fs::copy_file(weights_in("other"), file);
  expect_refusal("damaged or altered");
}

TEST_F(GraphWeights, AFileThatChangesWhileInUseIsAnErrorUntilItIsRightAgain) {
  const Cache cache({.bundles = {build("dist")}});
  EXPECT_THAT(run(cache), ElementsAre(2, 6, 12));
  const fs::path file = weights_in("dist");
  const std::string sound = read(file);
  fs::permissions(file, fs::perms::owner_write, fs::perm_options::add);
  std::ofstream(file) << std::string(sound.size(), 'x');
  EXPECT_THAT([&] { run(cache); }, Fails(file.filename().string(), "damaged or altered"));
  fs::resize_file(file, 0);
  EXPECT_THAT([&] { run(cache); }, Fails(file.filename().string(), "cut off"));
  std::ofstream(file) << sound;
  EXPECT_THAT(run(cache), ElementsAre(2, 6, 12));
}

TEST_F(GraphWeights, TheCacheKeepsThemAndPacksThemAgainIfTheyAreLost) {
  const CacheOptions options{.kernels = {"source/model.kgraph"}};
  EXPECT_THAT(run(Cache(options)), ElementsAre(2, 6, 12));
  const Cache warm(options);
  EXPECT_THAT(run(warm), ElementsAre(2, 6, 12));
  EXPECT_EQ(warm.stats().misses, 0);

  fs::remove_all("cache/cache-v2.weights");
  const Cache bereft(options);
  EXPECT_THAT(run(bereft), ElementsAre(2, 6, 12));
  EXPECT_EQ(bereft.stats().compiles, 0);

  write_scale(3);
  EXPECT_THAT(run(Cache(options)), ElementsAre(3, 9, 18));
}

TEST_F(GraphWeights, ASecondMachineTakesTheArtifactsFromTheRemote) {
  for (const bool is_first : {true, false}) {
    const Cache cache({.dir = new_machine(), .kernels = {"source/model.kgraph"}, .remote = url()});
    EXPECT_THAT(run(cache), ElementsAre(2, 6, 12));
    EXPECT_EQ(cache.stats().compiles > 0, is_first);
  }
}

}  // namespace
}  // namespace kernary::test
