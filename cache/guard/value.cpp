#include "cache/guard/value.h"

#include "cache/base/text.h"

namespace kernary {

TensorPattern pattern_of(const TensorMeta& meta) {
  return {.dtype = meta.dtype(),
          .device_type = meta.device().type,
          .device_index = meta.device().index,
          .keys = meta.keys(),
          .requires_grad = meta.requires_grad(),
          .sizes = {meta.sizes().begin(), meta.sizes().end()},
          .strides = {meta.strides().begin(), meta.strides().end()},
          .file = {}};
}

TensorMeta meta_of(const TensorPattern& pattern) {
  const std::size_t rank = pattern.sizes.size();
  if (rank > max_rank) fail("a tensor has {} dimensions, and the limit is {}", rank, max_rank);
  std::array<std::int64_t, max_rank> sizes;    // NOLINT(*-member-init): filled up to the rank.
  std::array<std::int64_t, max_rank> strides;  // NOLINT(*-member-init)
  for (std::size_t dim = 0; dim < rank; ++dim) {
    sizes[dim] = pattern.sizes[dim].factor();
    strides[dim] = pattern.strides[dim].factor();
  }
  return {pattern.dtype,
          std::span(sizes).first(rank),
          {.strides = std::span(strides).first(rank),
           .device = {pattern.device_type, pattern.device_index.value_or(0)},
           .keys = pattern.keys,
           .requires_grad = pattern.requires_grad.value_or(false)}};
}

Product integer_of(const Value& value) {
  const auto* symbolic = value.as<SymbolicSize>();
  return symbolic != nullptr ? symbolic->size : std::get<Number>(value).bits.value();
}

DType Number::dtype() const {
  if (kind == Kind::boolean) return DType::boolean;
  return kind == Kind::integer ? DType::i64 : DType::f64;
}

}  // namespace kernary
