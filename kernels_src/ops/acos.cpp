#pragma kernary elementwise acos(Tensor self) to_float dtypes(float)
template <class T>
T acos(T self) {
  return std::acos(self);
}
