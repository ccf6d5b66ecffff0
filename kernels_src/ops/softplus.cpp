#pragma kernary elementwise softplus(Tensor self, float beta = 1.0, float threshold = 20.0) \
    dtypes(float) exact_out checked(beta, threshold) precise(beta, threshold)
template <class T>
T softplus(T self, T beta, T threshold) {
  return self * beta > threshold ? self : log1p(exp(self * beta)) / beta;
}
