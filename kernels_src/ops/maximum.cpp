#pragma kernary elementwise maximum(Tensor self, Tensor other) dtypes(bool, int, float)
template <class T>
T maximum(T self, T other) {
  return self < other || isnan(other) ? other : self;
}
