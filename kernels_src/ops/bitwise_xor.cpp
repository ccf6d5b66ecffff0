#pragma kernary elementwise bitwise_xor(Tensor self, Tensor other) dtypes(bool, int) \
    wrap(self, other)
template <class T>
T bitwise_xor(T self, T other) {
  return self ^ other;
}
