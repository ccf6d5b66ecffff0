#include <kernary/dlpack.h>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

TEST(DLPack, HonoursTheByteOffsetAndNullStrides) {
  std::array<std::int16_t, 5> numbers = {9, 1, 2, 3, 4};
  std::array<std::int64_t, 2> shape = {2, 2};
  DLTensor tensor{numbers.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), nullptr, 2};
  EXPECT_THAT(values_of(from_dlpack(tensor)), ElementsAre(1, 2, 3, 4));
  tensor.dtype.code = kDLOpaqueHandle;
  EXPECT_THAT([&] { from_dlpack(tensor); }, Fails("not supported"));
}

TEST(DLPack, UsesTheStandardsCodes) {
  for (const auto& [dtype, code, bits] : {std::tuple(DType::boolean, 6, 8),
                                          {DType::u8, 1, 8},
                                          {DType::u16, 1, 16},
                                          {DType::u32, 1, 32},
                                          {DType::u64, 1, 64},
                                          {DType::f8e4m3, 10, 8},
                                          {DType::f8e5m2, 12, 8},
                                          {DType::i64, 0, 64},
                                          {DType::f16, 2, 16},
                                          {DType::bf16, 4, 16},
                                          {DType::c128, 5, 128}}) {
    std::array<std::byte, 96> bytes{};
    const TensorView tensor(bytes.data(), dtype, {2, 3}, {.strides = {1, 2}});
    const DLTensor described = describe_as_dlpack(tensor);
    EXPECT_EQ(described.dtype.code, code);
    EXPECT_EQ(described.dtype.bits, bits);
    EXPECT_EQ(to_string(from_dlpack(described)), to_string(tensor));
  }
}

TEST(DLPack, KeepsMemoryAliveExactlyAsLongAsItIsHeld) {
  auto memory = std::make_shared<float>(1.5F);
  const std::weak_ptr<float> watched = memory;
  const TensorView view(memory.get(), {1});
  std::optional<Tensor> imported = from_dlpack(to_dlpack(Tensor(view, std::move(memory))));
  EXPECT_FALSE(watched.expired());
  EXPECT_THAT(values_of(*imported), ElementsAre(1.5));
  imported.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(DLPack, AReadOnlyOrCopiedTensorCannotBeAnOutput) {
  for (const std::uint64_t flags : {1, 2}) {
    auto* managed = to_dlpack<DLManagedTensorVersioned>(make_tensor(DType::f32, {1}));
    managed->flags = flags;
    const Tensor imported = from_dlpack(managed);
    EXPECT_THAT([&] { out(imported); }, Fails("read-only"));
  }
}

TEST(DLPack, WillNotDropALazyNegation) {
  const Tensor negated =
      make_tensor(TensorMeta(DType::f32, {1}, {.keys = DispatchKeySet{"CPU", "Negative"}}));
  EXPECT_THAT([&] { to_dlpack(negated); }, Fails("Negative"));
}

}  // namespace
}  // namespace kernary::test
