#pragma kernary elementwise lgamma(Tensor self) to_float dtypes(float)
template <class T>
T lgamma(T self) {
  return std::lgamma(self);
}
