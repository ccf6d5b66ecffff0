#pragma kernary elementwise hardtanh(Tensor self, Scalar min_val = -1, Scalar max_val = 1) \
    dtypes(int, float) checked(min_val, max_val) exact_out
template <class T>
T hardtanh(T self, T min_val, T max_val) {
  return clamp(self, min_val, max_val);
}
