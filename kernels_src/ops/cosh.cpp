#pragma kernary elementwise cosh(Tensor self) to_float dtypes(float)
template <class T>
T cosh(T self) {
  return std::cosh(self);
}
