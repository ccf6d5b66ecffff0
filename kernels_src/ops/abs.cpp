#pragma kernary elementwise abs(Tensor<f16 | bf16> self) exact_out detail::verbatim body(abs_narrow)
template <class T>
T abs_narrow(T self) {
  // Only the sign changes, so the bits need not go through f32.
  if constexpr (is_integer<T>) {
    return self & 0x7FFF;
  } else {
    return std::abs(self);
  }
}

#pragma kernary elementwise abs(Tensor self) -> real dtypes(int, float, complex) exact_out
template <class T>
auto abs(T self) {
  return std::abs(self);
}
