// clang-format off
#pragma kernary reduction amax(Tensor self, int[]? dim = none, bool keepdim = false) \
    dtypes(bool, int, float) nonempty exact_out
// clang-format on
template <class T>
struct amax {
  T identity() const { return lowest<T>; }
  T map(T self) const { return self; }
  T combine(T a, T b) const { return detail::with_nan_of(b, max(a, b)); }
  T finish(T best, i64) const { return best; }
};
