// clang-format off
#pragma kernary reduction amin(Tensor self, int[]? dim = none, bool keepdim = false) \
    dtypes(bool, int, float) nonempty exact_out
// clang-format on
template <class T>
struct amin {
  T identity() const { return highest<T>; }
  T map(T self) const { return self; }
  T combine(T a, T b) const { return detail::with_nan_of(b, min(a, b)); }
  T finish(T best, i64) const { return best; }
};
