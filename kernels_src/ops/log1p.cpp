#pragma kernary elementwise log1p(Tensor self) to_float
template <class T>
T log1p(T self) {
  return std::log1p(self);
}
