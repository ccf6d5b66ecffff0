// clang-format off
#pragma kernary reduction prod(Tensor self, int? dim = none, bool keepdim = false, *, \
        dtype? dtype = none) -> dtype to_long
// clang-format on
template <class T>
struct prod {
  T identity() const { return T(1); }
  T map(T self) const { return self; }
  T combine(T a, T b) const { return a * b; }
  T finish(T product, i64) const { return product; }
};
