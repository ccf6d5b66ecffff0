#pragma kernary elementwise silu(Tensor self) dtypes(float, complex) exact_out
template <class T>
T silu(T self) {
  return self / (T(1) + exp(-self));
}
