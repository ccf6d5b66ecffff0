#pragma kernary elementwise sqrt(Tensor self) to_float
template <class T>
T sqrt(T self) {
  return std::sqrt(self);
}
