#include <fmt/format.h>

#include <random>

#include "cache/guard/match.h"
#include "tests/support/guards.h"
#include "tests/support/random_calls.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class GuardIndex : public Sandbox, public ::testing::WithParamInterface<int> {
 protected:
  std::string pick(const std::vector<std::string>& items) {
    return items[random_() % items.size()];
  }
  std::int64_t below(unsigned limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::string random_guard() {
    const std::string a = pick({"A", "A", "A", "0", "1", "2", "3"});
    const std::string b = pick({"B", "B", "A", "1", "2", "3"});
    const auto matrix = [&] {
      const std::string attributes =
          pick({"", "", "requires_grad=*", "keys=*", "strides=[1," + a + "]", "strides=[*,1]",
                "strides=[*,*]", "strides=[2*" + b + ",2]"});
      return fmt::format("i32[{},{}]{{{}}}", a, b, attributes);
    };
    const std::string first = matrix();
    const std::string second = pick({matrix(), "i32[" + b + "]", "i32[" + a + ",1]"});
    const std::string alpha = pick({"1", "2", "int"});
    const std::string where =
        a != "A" ? "" : pick({"", " where A<=2", " where 2<=A<=4", " where A%2==1"});
    return fmt::format("sub({}, {}, alpha={}){}", first, second, alpha, where);
  }

  Tensor random_tensor(const Index& sizes) {
    Index strides;
    if (sizes.size() == 2) {
      strides = std::vector<Index>{{}, {}, {1, sizes[0]}, {7, 1}, {2 * sizes[1], 2}, {0, -1}}.at(
          below(6));
    }
    Tensor tensor = make_tensor(
        TensorMeta(DType::i32, sizes, {.strides = strides, .requires_grad = below(8) == 0}));
    for (const Index& index : all_indices(sizes))
      set_element(tensor, index, static_cast<double>(below(1000)));
    return tensor;
  }

  RandomCall random_call() {
    const Index sizes = {below(6), below(6)};
    const Index other = std::vector<Index>{sizes, {sizes[1]}, {sizes[0], 1}}.at(below(3));
    return {.op = "sub",
            .operands = {random_tensor(sizes), random_tensor(other)},
            .alpha = 1 + below(3),
            .sizes = sizes,
            .common = DType::i32,
            .result = DType::i32};
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(GuardIndex, AgreesWithTryingEveryGuardAndEachMatchIsRight) {
  std::vector<Guard> guards;
  std::array<std::string, 2> manifests;
  for (std::size_t i = 0; i < 150; ++i) {
    guards.push_back(bound(random_guard()));
    manifests.at(i % 2) += to_string(guards.back()) + "\n";
  }
  std::ranges::sort(
      guards, {}, [](const Guard& guard) { return std::pair(looseness(guard), to_string(guard)); });
  const Cache cache({.bundles = {bundle(manifests[0], "a"), bundle(manifests[1], "b")},
                     .on_miss = OnMiss::error});

  int hits = 0;
  constexpr int rounds = 600;
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    const RandomCall sample = random_call();
    const Explanation found = cache.op("sub").explain(sample.arguments());
    const Call call(bound(found.call));
    const auto first = std::ranges::find_if(
        guards, [&](const Guard& guard) { return match(guard, call).has_value(); });
    ASSERT_EQ(found.hit, first != guards.end()) << found.call;
    ASSERT_EQ(cache.op("sub").ready(sample.arguments()), found.hit) << found.call;
    if (!found.hit) continue;
    ++hits;
    EXPECT_EQ(found.guard, to_string(*first)) << found.call;
    check_against_reference(cache, sample);
  }
  EXPECT_THAT(hits, AllOf(::testing::Gt(rounds / 5), ::testing::Lt(rounds)));
}

INSTANTIATE_TEST_SUITE_P(Seeds, GuardIndex, ::testing::Values(1, 2));

}  // namespace
}  // namespace kernary::test
