#pragma kernary elementwise cos(Tensor self) to_float
template <class T>
T cos(T self) {
  return std::cos(self);
}
