template <class T, class Exponent>
T integer_power(T base, Exponent exponent) {
  // The reciprocal, truncated.
  if (exponent < 0) return abs(base) == 1 ? ((exponent & 1) != 0 ? base : 1) : 0;
  T power = 1;
  for (u64 bits = exponent; bits != 0; bits >>= 1, base *= base) {
    power *= (bits & 1) != 0 ? base : 1;
  }
  return power;
}

#pragma kernary elementwise pow(Tensor<bool> self, Scalar<bool> exponent) body(bool_to_bool)
inline bool bool_to_bool(bool self, bool exponent) { return self || !exponent; }

#pragma kernary elementwise pow(Tensor<bool> self, Scalar<int> exponent) \
    -> i64 unpromoted(exponent) body(integer_to_number)                  \
        fails("integers to negative integer powers are not allowed")
#pragma kernary elementwise pow(Tensor<int> self, Scalar<bool | int> exponent) \
    unpromoted(exponent) body(integer_to_number)                               \
        fails("integers to negative integer powers are not allowed",           \
              "exponent overflows the dtype of the call")
template <class T>
auto integer_to_number(T self, i64 exponent, Status& status) {
  using Result = detail::If<is_same<T, bool>, i64, T>;
  status.fail_if(exponent < 0);
  status.fail_if(exponent > 0 && static_cast<u64>(exponent) > highest<Result>, 2);
  // The commonest powers are spared the loop.
  if (exponent == 2) return Result(self * self);
  if (exponent == 3) return Result(self * self * self);
  return integer_power<Result>(self, exponent);
}

/// PyTorch computes these powers by their own formulas. So -inf to the power 0.5 is NaN, as its
/// square root is.
template <class T>
T float_to_number(T self, T exponent) {
  if (exponent == T(2)) return self * self;
  if (exponent == T(3)) return self * self * self;
  if (exponent == T(0.5)) return sqrt(self);
  if (exponent == T(-0.5)) return rsqrt(self);
  if (exponent == T(-1)) return T(1) / self;
  if (exponent == T(-2)) return T(1) / (self * self);
  if constexpr (is_complex<T>) {
    if (exponent == T(0)) return 1;
    if (exponent == T(1)) return self;
  }
  return std::pow(self, exponent);
}

// A Scalar arrives as an f32, but PyTorch rounds this one to the tensor's dtype.
#pragma kernary elementwise pow(Tensor<f16> self, Scalar exponent) checked(exponent) \
    body(f16_to_number)
inline f32 f16_to_number(f32 self, f32 exponent) {
  const f32 rounded = detail::Half::from(exponent).widened();
  // For f16 alone, PyTorch's roots of -0 and -inf are those of C's pow.
  const bool is_root = abs(rounded) == 0.5F;
  return float_to_number(is_root && (self == 0 || isinf(self)) ? abs(self) : self, rounded);
}

#pragma kernary elementwise pow(Tensor<bf16> self, Scalar exponent) body(bf16_to_number)
inline f32 bf16_to_number(f32 self, f32 exponent) {
  return float_to_number(self, detail::BrainFloat::from(exponent).widened());
}

#pragma kernary elementwise pow(Tensor self, Scalar exponent) to_float body(float_to_number)

// PyTorch gives 1 for the plain number 1 to any power, though not for a tensor of ones.
#pragma kernary elementwise pow(Scalar self, Tensor<complex> exponent) body(number_to_complex) \
    revision(2)
template <class T>
T number_to_complex(T self, T exponent) {
  return self == T(1) ? self : std::pow(self, exponent);
}

#pragma kernary elementwise pow(Tensor self, Tensor exponent) dtypes(int, float, complex) wrap(self)
template <class T>
T pow(T self, T exponent) {
  if constexpr (is_integer<T>) {
    return integer_power(self, exponent);
  } else {
    return std::pow(self, exponent);
  }
}
