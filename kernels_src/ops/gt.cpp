#pragma kernary elementwise gt(Tensor self, Tensor other) -> bool dtypes(bool, int, float) \
    wrap(self, other)
template <class T>
bool gt(T self, T other) {
  return self > other;
}
