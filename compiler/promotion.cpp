#include "compiler/promotion.h"

#include <algorithm>

#include "cache/support/text.h"

namespace kernary {
namespace {

using Maybe = std::optional<DType>;

/// The least dtype that holds both, except that any float holds any integer.
DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::u8 && high == DType::i8) return DType::i16;
  if (low == DType::f16 && high == DType::bf16) return DType::f32;
  if (low == DType::f64 && high == DType::c64) return DType::c128;
  return high;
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

DType widened(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}

DType real_part(DType dtype) {
  if (kind_of(dtype) != Kind::complex) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

}  // namespace kernary
