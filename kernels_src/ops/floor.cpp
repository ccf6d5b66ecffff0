#pragma kernary elementwise floor(Tensor self) dtypes(int, float) exact_out
template <class T>
T floor(T self) {
  if constexpr (is_integer<T>) {
    return self;
  } else {
    return std::floor(self);
  }
}
