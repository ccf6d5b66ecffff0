#pragma kernary elementwise minimum(Tensor self, Tensor other) dtypes(bool, int, float)
template <class T>
T minimum(T self, T other) {
  return other < self || isnan(other) ? other : self;
}
