// clang-format off
#pragma kernary row layer_norm(Tensor<float> self, int[] normalized_shape, \
        Tensor<float>? weight = none, Tensor<float>? bias = none, float eps = 1e-05) -> self \
    trailing(normalized_shape, weight, bias)
// clang-format on
template <class T>
T layer_norm(Row<T> row, T self, Optional<T> weight, Optional<T> bias, T eps) {
  // The second mean takes out the rounding of the first, which a small variance would magnify.
  const T roughly_centred = self - row.mean(self);
  const T centred = roughly_centred - row.mean(roughly_centred);
  const T normalised = centred * row.once(rsqrt(row.mean(centred * centred) + eps));
  if (!bias) return normalised * weight.value_or(1);
  return detail::multiply_add(normalised, weight.value_or(1), *bias);
}
