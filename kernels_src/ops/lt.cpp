#pragma kernary elementwise lt(Tensor self, Tensor other) -> bool dtypes(bool, int, float) \
    wrap(self, other)
template <class T>
bool lt(T self, T other) {
  return self < other;
}
