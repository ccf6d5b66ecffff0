#pragma kernary elementwise log2(Tensor self) to_float dtypes(float)
template <class T>
T log2(T self) {
  return std::log2(self);
}
