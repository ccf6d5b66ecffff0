#pragma kernary elementwise leaky_relu(Tensor self, float negative_slope = 0.01) dtypes(float) \
    exact_out checked(negative_slope) precise(negative_slope)
template <class T>
T leaky_relu(T self, T negative_slope) {
  return self > 0 ? self : self * negative_slope;
}
