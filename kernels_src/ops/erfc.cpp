#pragma kernary elementwise erfc(Tensor self) to_float dtypes(float)
template <class T>
T erfc(T self) {
  return std::erfc(self);
}
