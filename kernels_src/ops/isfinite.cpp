#pragma kernary elementwise isfinite(Tensor self) -> bool exact_out
template <class T>
bool isfinite(T self) {
  if constexpr (is_complex<T>) {
    return std::isfinite(self.re) && std::isfinite(self.im);
  } else {
    return std::isfinite(self);
  }
}
