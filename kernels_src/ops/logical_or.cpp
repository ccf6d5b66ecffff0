#pragma kernary elementwise logical_or(Tensor self, Tensor other) -> bool wrap(self, other)
template <class T>
bool logical_or(T self, T other) {
  return self != T(0) || other != T(0);
}
