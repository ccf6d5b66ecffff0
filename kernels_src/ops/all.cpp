// clang-format off
#pragma kernary reduction all(Tensor<u8> self, int[]? dim = none, bool keepdim = false) -> u8 \
    detail::exact_dims
#pragma kernary reduction all(Tensor self, int[]? dim = none, bool keepdim = false) -> bool \
    detail::exact_dims
// clang-format on
template <class T>
struct all {
  // Not a bool, which would be tested at each step.
  u8 identity() const { return true; }
  u8 map(T self) const { return self != T(0); }
  u8 combine(u8 a, u8 b) const { return a & b; }
  u8 finish(u8 answer, i64) const { return answer; }
};
