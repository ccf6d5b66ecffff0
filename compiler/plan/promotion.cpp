#include "compiler/plan/promotion.h"

#include <algorithm>
#include <array>
#include <span>

#include "cache/base/text.h"

namespace kernary {
namespace {

using Maybe = std::optional<DType>;

/// The integers, narrowest first, and within a width the unsigned one first.
constexpr std::array integers = {DType::u8,  DType::i8,  DType::u16, DType::i16,
                                 DType::u32, DType::i32, DType::u64, DType::i64};
constexpr std::array floats = {DType::f16, DType::bf16, DType::f32, DType::f64};
constexpr std::array complexes = {DType::c64, DType::c128};

/// Whether `wide` counts as holding every value of `narrow`. Any float holds any integer.
bool holds(DType wide, DType narrow) {
  const DTypeInfo& to = info(wide);
  const DTypeInfo& from = info(narrow);
  if (wide == narrow) return true;
  if (to.kind == Kind::complex && from.kind == Kind::floating) return to.bytes / 2 >= from.bytes;
  if (to.kind != from.kind) return to.kind > from.kind;
  return to.bytes > from.bytes && (to.is_signed || !from.is_signed);
}

/// The least dtype that holds both. That is PyTorch's answer wherever it has one.
DType promote(DType a, DType b) {
  if (a == b) return a;
  for (const auto candidates : {std::span<const DType>(integers), {floats}, {complexes}}) {
    for (const DType wide : candidates) {
      if (holds(wide, a) && holds(wide, b) && kind_of(wide) == std::max(kind_of(a), kind_of(b)))
        return wide;
    }
  }
  fail("no dtype holds both {} and {}; convert one of them", to_string(a), to_string(b));
}

Maybe combine(Maybe senior, Maybe junior) {
  if (!senior || !junior) return senior ? senior : junior;
  if (kind_of(*senior) >= kind_of(*junior)) return senior;
  if (kind_of(*senior) != Kind::floating) return junior;
  if (senior == DType::f16)
    fail("f16 with a complex operand gives complex32, which is unsupported");
  return senior == DType::f64 ? DType::c128 : DType::c64;
}

}  // namespace

void Promotion::add(const Value& operand) {
  const auto join_into = [](Maybe& so_far, DType dtype) {
    so_far = promote(so_far.value_or(dtype), dtype);
  };
  if (const auto* tensor = operand.as<TensorPattern>()) {
    join_into(tensor->sizes.empty() ? zero_dim_ : dimensioned_, tensor->dtype);
  } else if (const auto* number = operand.as<Number>()) {
    join_into(numbers_, number->kind == Kind::floating ? DType::f32 : number->dtype());
  }
}

Maybe Promotion::result() const { return combine(dimensioned_, combine(zero_dim_, numbers_)); }

DType widened(DType dtype) { return info(dtype).widened; }

DType real_part(DType dtype) {
  if (kind_of(dtype) != Kind::complex) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

}  // namespace kernary
