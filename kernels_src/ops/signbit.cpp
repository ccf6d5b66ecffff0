#pragma kernary elementwise signbit(Tensor self) -> bool dtypes(bool, int, float)
template <class T>
bool signbit(T self) {
  return std::signbit(self);
}
