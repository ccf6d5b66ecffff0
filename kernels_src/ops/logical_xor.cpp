#pragma kernary elementwise logical_xor(Tensor self, Tensor other) -> bool wrap(self, other)
template <class T>
bool logical_xor(T self, T other) {
  return (self != T(0)) != (other != T(0));
}
