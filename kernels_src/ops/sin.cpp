#pragma kernary elementwise sin(Tensor self) to_float
template <class T>
T sin(T self) {
  return std::sin(self);
}
