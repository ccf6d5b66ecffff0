#pragma kernary elementwise mul(Tensor self, Tensor other) wrap(self, other) precise(other)
template <class T>
T mul(T self, T other) {
  return self * other;
}
