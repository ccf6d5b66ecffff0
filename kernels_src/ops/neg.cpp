#pragma kernary elementwise neg(Tensor<f16 | bf16> self) exact_out detail::verbatim body(neg_narrow)
template <class T>
T neg_narrow(T self) {
  // Only the sign changes, so the bits need not go through f32.
  if constexpr (is_integer<T>) {
    return self ^ 0x8000;
  } else {
    return -self;
  }
}

#pragma kernary elementwise neg(Tensor self) dtypes(int, float, complex) exact_out
template <class T>
T neg(T self) {
  return -self;
}
