// Standard C++ as people write it. `which` picks one use, and each compiles for both backends.

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>
#include <type_traits>
#include <utility>

const double pi = acos(-1.0);

template <typename T, std::size_t N>
static inline T horner(T x, const std::array<T, N>& terms) {
  return std::accumulate(terms.begin(), terms.end(), T(0), [=](T sum, T term) { return sum * x + term; });
}

#pragma kernary elementwise standard(Tensor x, int which) dtypes(float)
template <typename T>
T standard(T x, int64_t which) {
  static_assert(std::is_floating_point<T>::value && std::is_trivially_copyable_v<T>);
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  assert(x != 13);
  static const float root = sqrtf(2);
  static const T constants[] = {std::exp(T(1)), std::log(T(2)), std::tgamma(T(5))};
  if (which == 0) return x * root;
  if (which == 1) return constants[0] + constants[1] + constants[2] + T(pi) * x;
  if (which == 2) return horner(x, std::array<T, 3>{1, 2, 3});
  if (which == 3) {
    std::array<T, 5> values = {x, 2, -x, 0, x * x};
    std::sort(values.begin(), values.end());
    std::reverse(values.begin(), values.end());
    return values[1] + *std::min_element(values.begin(), values.end());
  }
  if (which == 4) return std::popcount(std::bit_cast<Bits>(x)) + std::bit_width(9u);
  if (which == 5) {
    auto [a, b] = std::make_pair(x, std::numbers::pi_v<T>);
    std::swap(a, b);
    return std::max({a, std::move(b), T(1)}) + std::clamp(x, T(0), T(1));
  }
  if (which == 6) {
    Bits bits;
    std::memcpy(&bits, &x, sizeof bits);
    return (bits >> (CHAR_BIT * sizeof bits - 1)) + std::numeric_limits<T>::digits +
           (FLT_MAX > INT_MAX) + (UINT64_C(1) << 40 < SIZE_MAX) + FLT_EPSILON * 0x1p23f;
  }
  int exponent = 0;
  T whole = 0;
  const T fraction = std::frexp(x, &exponent) + std::modf(x, &whole);
  return std::ldexp(fraction, 3) + exponent + whole + std::lround(x) + ::erfcf(x) * 0 + std::ilogb(x) +
         (std::nextafter(x, T(0)) < x) + (std::fpclassify(x) == FP_NORMAL);
}
