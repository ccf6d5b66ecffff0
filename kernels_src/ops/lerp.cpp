#pragma kernary elementwise lerp(Tensor<float | complex> self, Tensor<float | complex> end, \
                                 Scalar weight) checked(weight) precise(weight) exact_out
#pragma kernary elementwise lerp(Tensor<float | complex> self, Tensor<float | complex> end, \
                                 Tensor weight)
/// Starts from the nearer end, so that weights of 0 and 1 give the ends exactly.
template <class T>
T lerp(T self, T end, T weight) {
  if constexpr (is_complex<T>) {
    const bool near_self = weight.re * weight.re + weight.im * weight.im < 0.25F;
    return (near_self ? weight : weight - T(1)) * (end - self) + (near_self ? self : end);
  } else {
    const bool near_self = abs(weight) < T(0.5);
    return detail::multiply_add(near_self ? weight : weight - 1, end - self,
                                near_self ? self : end);
  }
}
