#pragma kernary elementwise rsqrt(Tensor self) to_float
template <class T>
T rsqrt(T self) {
  return std::rsqrt(self);
}
