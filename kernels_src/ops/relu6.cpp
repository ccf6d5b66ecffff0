#pragma kernary elementwise relu6(Tensor self) dtypes(int, float) exact_out
template <class T>
T relu6(T self) {
  return clamp(self, T(0), T(6));
}
