#pragma kernary elementwise ceil(Tensor self) dtypes(int, float) exact_out
template <class T>
T ceil(T self) {
  if constexpr (is_integer<T>) {
    return self;
  } else {
    return std::ceil(self);
  }
}
