#pragma kernary elementwise bitwise_and(Tensor self, Tensor other) dtypes(bool, int) \
    wrap(self, other)
template <class T>
T bitwise_and(T self, T other) {
  return self & other;
}
