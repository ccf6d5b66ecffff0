#pragma kernary elementwise log10(Tensor self) to_float dtypes(float)
template <class T>
T log10(T self) {
  return std::log10(self);
}
