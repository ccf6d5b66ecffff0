#pragma kernary elementwise logsigmoid(Tensor self) dtypes(float) exact_out
template <class T>
T logsigmoid(T self) {
  return min(self, T(0)) - log1p(detail::exp_of_nonpositive(-abs(self)));
}
