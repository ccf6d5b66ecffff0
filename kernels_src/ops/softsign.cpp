#pragma kernary elementwise softsign(Tensor self) to_float dtypes(float)
template <class T>
T softsign(T self) {
  return self / (1 + abs(self));
}
