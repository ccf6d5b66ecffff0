#pragma kernary elementwise asin(Tensor self) to_float dtypes(float)
template <class T>
T asin(T self) {
  return std::asin(self);
}
