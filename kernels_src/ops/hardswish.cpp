#pragma kernary elementwise hardswish(Tensor self) dtypes(float) exact_out
template <class T>
T hardswish(T self) {
  return self * clamp(self + 3, T(0), T(6)) / 6;
}
