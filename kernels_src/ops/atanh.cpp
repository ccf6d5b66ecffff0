#pragma kernary elementwise atanh(Tensor self) to_float dtypes(float)
template <class T>
T atanh(T self) {
  return std::atanh(self);
}
