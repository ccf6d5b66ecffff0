#pragma kernary elementwise sign(Tensor self) dtypes(bool, int, float) exact_out
template <class T>
T sign(T self) {
  return self > 0 ? T(1) : self < 0 ? T(-1) : T(0);
}
