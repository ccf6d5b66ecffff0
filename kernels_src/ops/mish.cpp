#pragma kernary elementwise mish(Tensor self) dtypes(float) exact_out
template <class T>
T mish(T self) {
  // With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). Past 20 that is 1.
  const T raised = exp(min(self, T(20)));
  const T n = raised * (raised + 2);
  return self * (n / (n + 2));
}
