#pragma kernary elementwise isinf(Tensor self) -> bool exact_out
template <class T>
bool isinf(T self) {
  if constexpr (is_complex<T>) {
    return std::isinf(self.re) || std::isinf(self.im);
  } else {
    return std::isinf(self);
  }
}
