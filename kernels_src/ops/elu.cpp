#pragma kernary elementwise elu(Tensor self, float alpha = 1.0) dtypes(float) \
    exact_out checked(alpha) precise(alpha)
template <class T>
T elu(T self, T alpha) {
  return self > 0 ? self : alpha * expm1(self);
}
