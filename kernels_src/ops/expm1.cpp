#pragma kernary elementwise expm1(Tensor self) to_float
template <class T>
T expm1(T self) {
  return std::expm1(self);
}
