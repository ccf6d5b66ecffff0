#include "cache/types/key_rules.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

const Json& oracle() {
  static const Json data = Json::parse(Sandbox::read(data_path("oracle/dispatch_keys.json")));
  return data;
}

DispatchKeySet set_of(const Json& names) {
  DispatchKeySet keys;
  for (const Json& name : names) keys = keys.with(name.get<std::string>());
  return keys;
}

void expect_exactly(DispatchKeySet keys, const Json& names) {
  for (const Json& name : oracle()["runtime_keys"]) {
    EXPECT_EQ(keys.has(name.get<std::string>()), std::ranges::count(names, name) != 0)
        << name << " in " << keys;
  }
}

TEST(DispatchKeys, SetsHoldAndRankWhatPyTorchsDo) {
  ASSERT_THAT(oracle()["sets"], Not(IsEmpty()));
  for (const Json& row : oracle()["sets"]) {
    const DispatchKeySet keys = set_of(row["add"]);
    expect_exactly(keys, row["has"]);
    EXPECT_EQ(keys.highest(), row["highest"].get<std::string>());
    EXPECT_EQ(parse_dispatch_keys(to_string(keys)), keys);
  }
}

TEST(DispatchKeys, AliasesCoverWhatPyTorchsDo) {
  for (const auto& [alias, names] : oracle()["aliases"].items()) expect_exactly({alias}, names);
}

TEST(DispatchKeys, EachFunctionalityHasAKeyForEveryBackend) {
  for (const Json& names : oracle()["per_backend"]) {
    EXPECT_EQ(Json(set_of(names).names()), names);
  }
}

TEST(DispatchKeys, TensorsPrintInPyTorchsOrder) {
  for (const Json& names : oracle()["tensors"]) EXPECT_EQ(Json(set_of(names).names()), names);
}

TEST(DispatchKeys, DefaultsAreThoseOfDenseTensors) {
  EXPECT_EQ(DispatchKeySet::default_for(DeviceType::cpu), set_of(oracle()["tensors"]["dense cpu"]));
  EXPECT_EQ(DispatchKeySet::default_for(DeviceType::meta), set_of(oracle()["tensors"]["meta"]));
  EXPECT_EQ(to_string(DispatchKeySet::default_for(DeviceType::cuda)),
            "[CUDA,ADInplaceOrView,AutogradCUDA,AutocastCUDA]");
}

TEST(DispatchKeys, KeysThatPythonHidesKeepTheirPriority) {
  const std::string all =
      "[MAIA,FPGA,Vulkan,Metal,CustomRNGKeyId,MkldnnCPU,Fake,Named,Tracer,AutocastMTIA,AutocastXLA,"
      "Batched,VmapMode,DeferredInit,TESTING_ONLY_GenericWrapper,TESTING_ONLY_GenericMode]";
  EXPECT_EQ(to_string(parse_dispatch_keys(all)), all);
  EXPECT_EQ(to_string(DispatchKeySet{"ORT"}), "[MAIA]");
}

TEST(DispatchKeys, RemovingAFunctionalityLeavesTheBackend) {
  const DispatchKeySet keys{"CPU", "AutogradCPU"};
  EXPECT_EQ(keys - DispatchKeySet{"Autograd"}, DispatchKeySet{"CPU"});
  EXPECT_TRUE((keys - keys).empty());
  EXPECT_EQ((keys - keys).highest(), "Undefined");
}

TEST(DispatchKeys, ReadsPyTorchsPrintingAndNamesMistakes) {
  EXPECT_EQ(to_string(parse_dispatch_keys("DispatchKeySet(CPU, AutogradCPU)")),
            "[CPU,AutogradCPU]");
  EXPECT_THAT([] { parse_dispatch_keys("[Negativ]"); }, Fails("did you mean 'Negative'"));
  EXPECT_THAT([] { parse_dispatch_keys("[Autograd]"); }, Fails("alias"));
}

}  // namespace
}  // namespace kernary::test
