#include "cache/types/overlap.h"

#include <numeric>
#include <random>
#include <set>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

TensorMeta random_meta(std::mt19937& random) {
  Index sizes(random() % 4);
  Index strides(sizes.size());
  for (std::int64_t& size : sizes) size = static_cast<std::int64_t>(random() % 5);
  for (std::int64_t& stride : strides) stride = static_cast<std::int64_t>(random() % 25) - 8;
  return {
      std::array{DType::u8, DType::f16, DType::f32}.at(random() % 3), sizes, {.strides = strides}};
}

std::multiset<std::int64_t> bytes_of(const TensorMeta& meta, std::int64_t start) {
  const auto element = static_cast<std::int64_t>(size_of(meta.dtype()));
  std::multiset<std::int64_t> bytes;
  for (const Index& index : all_indices(meta.sizes())) {
    const std::int64_t offset =
        std::inner_product(index.begin(), index.end(), meta.strides().begin(), 0L);
    for (std::int64_t byte = 0; byte < element; ++byte)
      bytes.insert(start + (offset * element) + byte);
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const TensorMeta a = random_meta(random);
    const TensorMeta b = random_meta(random);
    const std::int64_t distance = static_cast<std::int64_t>(random() % 81) - 40;
    const auto in_a = bytes_of(a, 0);
    const bool repeats = std::ranges::adjacent_find(in_a) != in_a.end();
    const bool meets =
        std::ranges::any_of(bytes_of(b, distance), [&](auto byte) { return in_a.contains(byte); });
    ASSERT_EQ(overlaps_itself(a), repeats) << to_string(a);
    ASSERT_EQ(overlap(a, b, distance), meets) << to_string(a) << to_string(b) << distance;
  }
}

TEST(Overlap, ClearsHugeInterleavedViewsWithinItsBudget) {
  const TensorMeta every_other(DType::f32, {1'000'000'000}, {.strides = {2}});
  EXPECT_FALSE(overlap(every_other, every_other, 4));
  const TensorMeta half_rows(DType::f32, {1'000'000, 4096}, {.strides = {8192, 1}});
  EXPECT_FALSE(overlap(half_rows, half_rows, 4096L * 4));
  EXPECT_TRUE(overlap(half_rows, half_rows, 4095L * 4));
}

}  // namespace
}  // namespace kernary::test
