#pragma kernary elementwise asinh(Tensor self) to_float dtypes(float)
template <class T>
T asinh(T self) {
  return std::asinh(self);
}
