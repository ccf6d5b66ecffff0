#pragma kernary elementwise logical_and(Tensor self, Tensor other) -> bool wrap(self, other)
template <class T>
bool logical_and(T self, T other) {
  return self != T(0) && other != T(0);
}
