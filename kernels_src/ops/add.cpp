#pragma kernary elementwise add(Tensor<bool> self, Tensor<bool> other, *, Scalar alpha = 1)
#pragma kernary elementwise add(Tensor self, Tensor other, *, Scalar<int | float> alpha = 1) \
    wrap(self, other) checked(alpha)
template <class T>
T add(T self, T other, T alpha) {
  if constexpr (is_floating<T>) {
    return detail::multiply_add(alpha, other, self);
  } else {
    return self + alpha * other;
  }
}
