#pragma kernary elementwise log(Tensor self) to_float
template <class T>
T log(T self) {
  return std::log(self);
}
