// Beside integers, PyTorch truncates a float value.
#pragma kernary elementwise addcmul(Tensor<bool | int> self, Tensor<bool | int> tensor1, \
                                    Tensor<bool | int> tensor2, *, Scalar<float> value)  \
    dtypes(int) unpromoted(value) checked(value)
#pragma kernary elementwise addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *,              \
                                    Scalar value = 1) dtypes(int, float, complex) checked(value) \
    precise(value)
template <class T, class Value>
T addcmul(T self, T tensor1, T tensor2, Value value) {
  if constexpr (is_integer<T>) {
    return self + static_cast<T>(cast<i64>(value)) * tensor1 * tensor2;
  } else {
    return self + value * tensor1 * tensor2;
  }
}
