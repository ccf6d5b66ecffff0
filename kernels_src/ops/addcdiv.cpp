// PyTorch refuses to divide one integer by another here.
#pragma kernary elementwise addcdiv(Tensor self, Tensor<float | complex> tensor1,       \
                                    Tensor tensor2, *, Scalar value = 1) checked(value) \
    precise(value)
#pragma kernary elementwise addcdiv(Tensor self, Tensor tensor1,                          \
                                    Tensor<float | complex> tensor2, *, Scalar value = 1) \
    checked(value) precise(value)
template <class T>
T addcdiv(T self, T tensor1, T tensor2, T value) {
  return self + value * tensor1 / tensor2;
}
