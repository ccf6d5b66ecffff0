#pragma kernary elementwise exp(Tensor self) to_float
template <class T>
T exp(T self) {
  return std::exp(self);
}
