#pragma kernary elementwise ne(Tensor self, Tensor other) -> bool wrap(self, other)
template <class T>
bool ne(T self, T other) {
  return self != other;
}
