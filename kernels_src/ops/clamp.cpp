#pragma kernary elementwise clamp(Tensor self, none min = none, Tensor max) \
    dtypes(bool, int, float) checked(max) exact_out
template <class T>
T clamp(T self, T max) {
  return max < self || isnan(max) ? max : self;
}

#pragma kernary elementwise clamp(Tensor self, Tensor min,                                        \
                                  Tensor ? max = none) dtypes(bool, int, float) checked(min, max) \
                                               exact_out
template <class T>
T clamp(T self, T min, Optional<T> max) {
  const T raised = self < min || isnan(min) ? min : self;
  return max ? clamp(raised, *max) : raised;
}
