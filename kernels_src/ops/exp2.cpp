#pragma kernary elementwise exp2(Tensor self) to_float dtypes(float)
template <class T>
T exp2(T self) {
  return std::exp2(self);
}
