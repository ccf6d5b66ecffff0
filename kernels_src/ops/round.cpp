#pragma kernary elementwise round(Tensor self) dtypes(int, float) exact_out
template <class T>
T round(T self) {
  if constexpr (is_integer<T>) {
    return self;
  } else {
    return rint(self);
  }
}

/// Exact as far as a double can be, which is 1e22.
inline f64 power_of_ten(u64 exponent) {
  constexpr f64 squares[] = {1e1, 1e2, 1e4, 1e8, 1e16, 1e32, 1e64, 1e128, 1e256};
  f64 power = exponent < 512 ? 1 : INFINITY;
#pragma unroll
  for (int bit = 0; bit < 9; ++bit) power *= (exponent >> bit & 1) != 0 ? squares[bit] : 1;
  return power;
}

#pragma kernary elementwise round(Tensor self, *, int decimals) dtypes(float) exact_out
template <class T>
T round(T self, i64 decimals) {
  const T scale = power_of_ten(abs(decimals));
  return decimals < 0 ? rint(self / scale) * scale : rint(self * scale) / scale;
}
