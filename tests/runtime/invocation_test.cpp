#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "cache/types/packed_meta.h"
#include "runtime/dispatch/close_pairs.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Invocations = Sandbox;

TEST_F(Invocations, LetTheCallerAllocate) {
  const Cache cache;
  const Op neg = cache.op("neg");
  const Tensor x = make_tensor(DType::f32, {1, 2});
  const std::array<Argument, 1> arguments = {x};
  Invocation call(neg, arguments);
  EXPECT_FALSE(call.is_ready());
  EXPECT_THAT([&] { call.run({}); }, Fails("prepared"));
  call.prepare();
  ASSERT_EQ(call.outputs().size(), 1);
  EXPECT_EQ(call.outputs()[0].bytes, 8);
  std::array<float, 2> result{};
  void* memory = nullptr;
  EXPECT_THAT([&] { call.run({}); }, Fails("an address for each new output"));
  EXPECT_THAT([&] { call.run({&memory, 1}); }, Fails("no memory"));
  memory = result.data();
  call.run({&memory, 1});
  EXPECT_THAT(result, ElementsAre(-1, -2));
  EXPECT_TRUE(Invocation(neg, arguments).is_ready());
}

TEST_F(Invocations, SplitListsByDeviceAndCheckAllPartsFirst) {
  const Op mul = Cache().op("foreach_mul");
  const Tensor first = make_tensor(DType::f32, {1, 2});
  const Tensor last = make_tensor(DType::f32, {3});
  const TensorView planned(static_cast<float*>(nullptr), {5}, {.device = Device::meta()});
  const std::array<TensorView, 3> list = {planned, first, last};
  const std::vector<Tensor> results = mul.run_all(list, 2);
  EXPECT_EQ(to_string(results.at(0)), "f32[5]@meta");
  EXPECT_THAT(values_of(results.at(2)), ElementsAre(6));

  const std::array<Argument, 3> arguments = {list, 3, out(list)};
  Invocation call(mul, arguments);
  call.prepare();
  ASSERT_EQ(call.outputs().size(), 3);
  EXPECT_EQ(call.outputs()[2].position, 2);
  EXPECT_EQ(call.outputs()[2].item, 2);
  EXPECT_EQ(call.allocate_and_run().at(2).data(), last.data());
  EXPECT_THAT(values_of(first), ElementsAre(3, 6));
}

TEST_F(Invocations, AForeachMayWriteToInterleavedViewsUnlessTwoMeet) {
  const Op mul = Cache().op("foreach_mul");
  constexpr std::int64_t width = 40;
  std::vector<float> matrix(4 * width, 1);
  std::vector<TensorView> columns;
  for (std::int64_t i = 0; i < width; ++i) {
    columns.push_back({&matrix[i], {3}, {.strides = {width}}});
  }
  mul(columns, 2, out(columns));
  EXPECT_EQ(std::ranges::count(matrix, 2), 3 * width);
  columns[30] = {&matrix[width + 7], {3}, {.strides = {width}}};
  EXPECT_THAT([&] { mul(columns, 2, out(columns)); }, Fails("overlaps", "[7]", "[30]"));
  EXPECT_EQ(std::ranges::count(matrix, 2), 3 * width);
}

/// Tensors at offsets in an imaginary buffer.
struct Layout {
  void add(std::uint64_t address, const TensorMeta& meta, bool is_written = true) {
    const auto [begin, end] = extent_of(metas.emplace_back(meta));
    footprints.push_back({address + begin, address + end, &metas.back(),
                          static_cast<std::uint32_t>(footprints.size()), is_written});
    addresses.push_back(address);
  }

  [[nodiscard]] std::set<std::pair<int, int>> close_pairs() const {
    std::set<std::pair<int, int>> pairs;
    std::vector<Footprint> copy = footprints;
    for_each_close_pair(copy, [&](const Footprint& written, const Footprint& other) {
      pairs.insert(
          std::minmax<int>({static_cast<int>(written.index), static_cast<int>(other.index)}));
    });
    return pairs;
  }

  [[nodiscard]] std::set<std::uint64_t> bytes_of(std::size_t tensor) const {
    const TensorMeta& meta = metas[tensor];
    const std::size_t size = size_of(meta.dtype());
    std::set<std::uint64_t> bytes;
    for (const Index& index : all_indices(meta.sizes())) {
      const std::int64_t at =
          std::inner_product(index.begin(), index.end(), meta.strides().begin(), 0L);
      for (std::size_t i = 0; i < size; ++i) bytes.insert(addresses[tensor] + (at * size) + i);
    }
    return bytes;
  }

  std::deque<TensorMeta> metas;
  std::vector<Footprint> footprints;
  std::vector<std::uint64_t> addresses;
};

TEST(ClosePairs, IncludeEveryPairThatSharesAByte) {
  std::mt19937 random(1);
  const auto below = [&](std::int64_t count) {
    return static_cast<std::int64_t>(random() % count);
  };
  for (int round = 0; round < 200; ++round) {
    Layout layout;
    const std::int64_t period = 20 + below(60);
    const std::array<std::int64_t, 5> strides = {period, period, -period, 2 * period, period + 1};
    for (int i = 0; i < 16; ++i) {
      const TensorMeta meta(below(2) == 0 ? DType::u8 : DType::i16, {1 + below(4), 1 + below(2)},
                            {.strides = {strides.at(below(round % 2 == 0 ? 4 : 5)), 1}});
      layout.add(10'000 + below(3 * period), meta, below(4) != 0);
    }
    const auto pairs = layout.close_pairs();
    std::map<std::uint64_t, std::vector<int>> users;
    for (int i = 0; i < 16; ++i) {
      for (const std::uint64_t byte : layout.bytes_of(i)) {
        for (const int earlier : users[byte]) {
          const bool matters =
              layout.footprints[i].is_written || layout.footprints[earlier].is_written;
          ASSERT_TRUE(!matters || pairs.contains({earlier, i})) << "round " << round;
        }
        users[byte].push_back(i);
      }
    }
  }
}

TEST(ClosePairs, AreFewAmongColumnsTilesAndSlices) {
  Layout columns;
  Layout tiles;
  Layout slices;
  for (std::uint64_t i = 0; i < 900; ++i) {
    columns.add(1002 + (4 * i), TensorMeta(DType::f32, {4}, {.strides = {900}}));
    tiles.add(1000 + (i / 30 * 120) + (i % 30 * 2),
              TensorMeta(DType::u8, {2, 2}, {.strides = {60, 1}}));
    // x[:, i, :, j] of a tensor of [2, 30, 2, 30].
    slices.add(1000 + (i / 30 * 60) + (i % 30),
               TensorMeta(DType::u8, {2, 2}, {.strides = {1800, 30}}));
  }
  for (const Layout* layout : {&columns, &tiles, &slices})
    EXPECT_LT(layout->close_pairs().size(), 900);
}

}  // namespace
}  // namespace kernary::test
