#pragma kernary elementwise atan(Tensor self) to_float dtypes(float)
template <class T>
T atan(T self) {
  return std::atan(self);
}
