#pragma kernary elementwise tanh(Tensor self) to_float
template <class T>
T tanh(T self) {
  return std::tanh(self);
}
