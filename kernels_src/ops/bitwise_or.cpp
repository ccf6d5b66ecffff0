#pragma kernary elementwise bitwise_or(Tensor self, Tensor other) dtypes(bool, int) \
    wrap(self, other)
template <class T>
T bitwise_or(T self, T other) {
  return self | other;
}
