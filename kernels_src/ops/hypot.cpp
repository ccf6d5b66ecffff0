#pragma kernary elementwise hypot(Tensor self, Tensor other) dtypes(float)
template <class T>
T hypot(T self, T other) {
  return std::hypot(self, other);
}
