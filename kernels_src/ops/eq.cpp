#pragma kernary elementwise eq(Tensor self, Tensor other) -> bool wrap(self, other)
template <class T>
bool eq(T self, T other) {
  return self == other;
}
