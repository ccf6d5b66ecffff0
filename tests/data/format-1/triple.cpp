#pragma kernary elementwise triple(Tensor x)
template <class T>
T triple(T x) {
  return 3 * x;
}
