#pragma kernary elementwise logical_not(Tensor self) -> bool
template <class T>
bool logical_not(T self) {
  return self == T(0);
}
