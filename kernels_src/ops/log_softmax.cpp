// clang-format off
#pragma kernary row log_softmax(Tensor self, int dim, dtype? dtype = none) -> dtype dtypes(float)
// clang-format on
template <class T>
T log_softmax(Row<T> row, T self) {
  const T shifted = self - row.max(self);
  return shifted - row.once(log(row.sum(detail::exp_of_nonpositive(shifted))));
}
