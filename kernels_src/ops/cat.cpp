// clang-format off
#pragma kernary foreach cat(Tensor[] tensors, int dim = 0) joined(dim) detail::verbatim
// clang-format on
template <class T>
T cat(T item) {
  return item;
}
