#pragma kernary elementwise fmod(Tensor<bool | int> self, Tensor<bool | int> other) dtypes(int) \
    wrap(self, other) fails("integer division by zero")
template <class T>
T fmod(T self, T other, Status& status) {
  status.fail_if(other == 0);
  return self - detail::truncated_quotient(self, other) * other;
}

#pragma kernary elementwise fmod(Tensor self, Tensor other) dtypes(int, float)
template <class T>
T fmod(T self, T other) {
  return std::fmod(self, other);
}
