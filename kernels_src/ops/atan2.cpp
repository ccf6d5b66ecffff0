#pragma kernary elementwise atan2(Tensor self, Tensor other) to_float dtypes(float)
template <class T>
T atan2(T self, T other) {
  return std::atan2(self, other);
}
