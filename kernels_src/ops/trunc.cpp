#pragma kernary elementwise trunc(Tensor self) dtypes(int, float) exact_out
template <class T>
T trunc(T self) {
  if constexpr (is_integer<T>) {
    return self;
  } else {
    return std::trunc(self);
  }
}
