// clang-format off
#pragma kernary row softmax(Tensor self, int dim, dtype? dtype = none) -> dtype dtypes(float)
// clang-format on
template <class T>
T softmax(Row<T> row, T self) {
  const T raised = row.keep(detail::exp_of_nonpositive(self - row.max(self)));
  return raised * row.once(1 / row.sum(raised));
}
