#pragma kernary elementwise where(Tensor<bool | u8> condition, Tensor self, Tensor other) \
    unpromoted(condition) checked(self, other) precise(self, other) exact_out
template <class T>
T where(bool condition, T self, T other) {
  return condition ? self : other;
}
