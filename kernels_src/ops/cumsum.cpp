// clang-format off
#pragma kernary row cumsum(Tensor self, int dim, *, dtype? dtype = none) -> dtype to_long
// clang-format on
template <class T>
T cumsum(Row<T> row, T self) {
  return row.cumsum(self);
}
