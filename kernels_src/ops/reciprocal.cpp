#pragma kernary elementwise reciprocal(Tensor self) to_float
template <class T>
T reciprocal(T self) {
  return T(1) / self;
}
