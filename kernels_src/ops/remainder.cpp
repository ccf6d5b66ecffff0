/// Gives a truncated division's remainder the sign of the divisor, as Python's `%` has.
template <class T>
T with_sign_of_divisor(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? T(rest + divisor) : rest;
}

#pragma kernary elementwise remainder(Tensor<bool | int> self, Tensor<bool | int> other) \
    dtypes(int) wrap(self, other) fails("integer division by zero")
template <class T>
T remainder(T self, T other, Status& status) {
  status.fail_if(other == 0);
  return with_sign_of_divisor<T>(self - detail::truncated_quotient(self, other) * other, other);
}

#pragma kernary elementwise remainder(Tensor self, Tensor other) dtypes(int, float)
template <class T>
T remainder(T self, T other) {
  return with_sign_of_divisor(fmod(self, other), other);
}
