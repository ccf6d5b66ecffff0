#pragma kernary elementwise le(Tensor self, Tensor other) -> bool dtypes(bool, int, float) \
    wrap(self, other)
template <class T>
bool le(T self, T other) {
  return self <= other;
}
