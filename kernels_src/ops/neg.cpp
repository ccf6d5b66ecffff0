#pragma kernary elementwise neg(Tensor self) dtypes(int, float, complex) exact_out
template <class T>
T neg(T self) {
  return -self;
}
