// clang-format off
#pragma kernary row rms_norm(Tensor<float|complex> self, int[] normalized_shape, \
        Tensor<float|complex>? weight = none, float? eps = none) -> self \
    trailing(normalized_shape, weight)
// clang-format on
template <class T>
T rms_norm(Row<T> row, T self, Optional<T> weight, Optional<T> eps) {
  constexpr auto least = std::numeric_limits<decltype(abs(self))>::epsilon();
  const T squares = row.mean(self * self) + eps.value_or(T(least));
  return self * row.once(rsqrt(squares)) * weight.value_or(T(1));
}
