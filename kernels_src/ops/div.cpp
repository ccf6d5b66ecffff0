#pragma kernary elementwise div(Tensor self, Tensor other, *, none rounding_mode = none) \
    to_float precise(other)
template <class T>
T div(T self, T other) {
  return self / other;
}

template <class T>
T integer_quotient(T self, T other, bool toward_floor) {
  const T quotient = detail::truncated_quotient(self, other);
  return quotient - (toward_floor && T(quotient * other) != self && (self < 0) != (other < 0));
}

/// As Python's `//`: consistent with the exact remainder, which floor(self / other) is not.
template <class T>
T floored_quotient(T self, T other) {
  if (other == 0) return self / other;
  const T rest = fmod(self, other);
  const T whole = (self - rest) / other - (rest != 0 && (rest < 0) != (other < 0));
  if (whole == 0) return copysign(T(0), self / other);
  return floor(whole) + (whole - floor(whole) > T(0.5));
}

// PyTorch rounds a quotient of two 16-bit tensors to their dtype before it truncates it.
#pragma kernary elementwise div(Tensor<f16> self, Tensor<f16> other, *, \
                                str<"trunc"> rounding_mode) body(truncated_in_f16) revision(2)
inline f32 truncated_in_f16(f32 self, f32 other, Choice /*rounding_mode*/) {
  return trunc(detail::Half::from(self / other).widened());
}

#pragma kernary elementwise div(Tensor<bf16> self, Tensor<bf16> other, *, \
                                str<"trunc"> rounding_mode) body(truncated_in_bf16) revision(2)
inline f32 truncated_in_bf16(f32 self, f32 other, Choice /*rounding_mode*/) {
  return trunc(detail::BrainFloat::from(self / other).widened());
}

#pragma kernary elementwise div(Tensor self, Tensor other, *,                            \
                                str<"trunc" | "floor"> rounding_mode) dtypes(int, float) \
    wrap(self, other) precise(other) fails("integer division by zero")
template <class T>
T div(T self, T other, Choice rounding_mode, Status& status) {
  if constexpr (is_integer<T>) {
    status.fail_if(other == 0);
    return integer_quotient(self, other, rounding_mode == "floor");
  } else {
    return rounding_mode == "floor" ? floored_quotient(self, other) : trunc(self / other);
  }
}
