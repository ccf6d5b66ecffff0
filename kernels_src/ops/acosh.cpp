#pragma kernary elementwise acosh(Tensor self) to_float dtypes(float)
template <class T>
T acosh(T self) {
  return std::acosh(self);
}
