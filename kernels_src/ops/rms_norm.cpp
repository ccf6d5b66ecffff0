// clang-format off
#pragma kernary row rms_norm(Tensor<float> self, int[] normalized_shape, \
        Tensor<float>? weight = none, float? eps = none) -> self \
    trailing(normalized_shape, weight)
// clang-format on
template <class T>
T rms_norm(Row<T> row, T self, Optional<T> weight, Optional<T> eps) {
  const T squares = row.mean(self * self) + eps.value_or(std::numeric_limits<T>::epsilon());
  return self * row.once(rsqrt(squares)) * weight.value_or(1);
}
