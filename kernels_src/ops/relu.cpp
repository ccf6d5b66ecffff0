#pragma kernary elementwise relu(Tensor self) dtypes(int, float) exact_out
template <class T>
T relu(T self) {
  return self < 0 ? T(0) : self;
}
