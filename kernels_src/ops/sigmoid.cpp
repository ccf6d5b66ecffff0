#pragma kernary elementwise sigmoid(Tensor self) to_float
template <class T>
T sigmoid(T self) {
  return T(1) / (T(1) + exp(-self));
}
