#pragma kernary elementwise gelu(Tensor self, *, str<"none" | "tanh"> approximate = "none") \
    dtypes(float) exact_out
template <class T>
T gelu(T self, Choice approximate) {
  if (approximate == "none") return self * detail::normal_cdf(self);
  // (1 + tanh(u)) / 2 is the logistic function of 2u, which is cheaper and does not cancel.
  constexpr f64 slope = -2 * M_2_SQRTPI * M_SQRT1_2;
  return self / (1 + exp(self * detail::multiply_add(self * self, T(slope * 0.044715), T(slope))));
}
