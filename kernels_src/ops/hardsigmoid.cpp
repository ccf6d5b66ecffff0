#pragma kernary elementwise hardsigmoid(Tensor self) dtypes(float) exact_out
template <class T>
T hardsigmoid(T self) {
  return clamp(self + 3, T(0), T(6)) / 6;
}
