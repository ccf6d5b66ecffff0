#pragma kernary elementwise sub(Tensor<int | float | complex> self,     \
                                Tensor<int | float | complex> other, *, \
                                Scalar<int | float> alpha = 1) wrap(self, other) checked(alpha)
template <class T>
T sub(T self, T other, T alpha) {
  if constexpr (is_floating<T>) {
    return detail::multiply_add(-alpha, other, self);
  } else {
    return self - alpha * other;
  }
}
