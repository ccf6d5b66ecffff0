#pragma kernary elementwise abs(Tensor self) -> real dtypes(int, float, complex) exact_out
template <class T>
auto abs(T self) {
  return std::abs(self);
}
