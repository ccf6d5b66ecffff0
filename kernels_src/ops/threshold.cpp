#pragma kernary elementwise threshold(Tensor self, Scalar threshold, Scalar value) \
    dtypes(int, float) checked(threshold, value) exact_out
template <class T>
T threshold(T self, T threshold, T value) {
  return self <= threshold ? value : self;
}
