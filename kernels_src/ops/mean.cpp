// clang-format off
#pragma kernary reduction mean(Tensor self, int[]? dim = none, bool keepdim = false, *, \
        dtype? dtype = none) -> dtype dtypes(float, complex)
// clang-format on
template <class T>
struct mean {
  T identity() const { return T(0); }
  T map(T self) const { return self; }
  T combine(T a, T b) const { return a + b; }
  T finish(T total, i64 count) const {
    if constexpr (is_complex<T>) {
      return T(total.re / count, total.im / count);
    } else {
      return total / count;
    }
  }
};
