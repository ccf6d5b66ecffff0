// clang-format off
#pragma kernary reduction sum(Tensor self, int[]? dim = none, bool keepdim = false, *, \
        dtype? dtype = none) -> dtype to_long
// clang-format on
template <class T>
struct sum {
  T identity() const { return T(0); }
  T map(T self) const { return self; }
  T combine(T a, T b) const { return a + b; }
  T finish(T total, i64) const { return total; }
};
