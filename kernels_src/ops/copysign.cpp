#pragma kernary elementwise copysign(Tensor self, Tensor other) to_float dtypes(float)
template <class T>
T copysign(T self, T other) {
  return std::copysign(self, other);
}
