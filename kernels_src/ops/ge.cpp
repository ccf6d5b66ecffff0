#pragma kernary elementwise ge(Tensor self, Tensor other) -> bool dtypes(bool, int, float) \
    wrap(self, other)
template <class T>
bool ge(T self, T other) {
  return self >= other;
}
