#include "cache/value.h"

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
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  for (std::size_t dim = 0; dim < pattern.sizes.size(); ++dim) {
    sizes.push_back(pattern.sizes[dim].factor());
    strides.push_back(pattern.strides[dim].factor());
  }
  return {pattern.dtype,
          sizes,
          {.strides = strides,
           .device = {pattern.device_type, pattern.device_index.value_or(0)},
           .keys = pattern.keys,
           .requires_grad = pattern.requires_grad.value_or(false)}};
}

DType Number::dtype() const {
  if (kind == Kind::boolean) return DType::boolean;
  return kind == Kind::integer ? DType::i64 : DType::f64;
}

}  // namespace kernary
