#pragma kernary elementwise selu(Tensor self) dtypes(float) exact_out
template <class T>
T selu(T self) {
  constexpr f64 alpha = 1.6732632423543772;
  constexpr f64 scale = 1.0507009873554805;
  return self > 0 ? T(scale) * self : T(scale * alpha) * expm1(self);
}
