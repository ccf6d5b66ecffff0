#pragma kernary elementwise erf(Tensor self) to_float dtypes(float)
template <class T>
T erf(T self) {
  return std::erf(self);
}
