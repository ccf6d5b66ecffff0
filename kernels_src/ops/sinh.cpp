#pragma kernary elementwise sinh(Tensor self) to_float dtypes(float)
template <class T>
T sinh(T self) {
  return std::sinh(self);
}
