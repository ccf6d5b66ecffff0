// A query attends to the keys up to its own position.
#pragma kernary row causal_softmax(Tensor score, Tensor position, float scale) unpromoted(position)
template <class T>
T causal_softmax(Row<T> row, T score, i64 position, T scale) {
  const T allowed = row.index() <= position ? score * scale : lowest<T>;
  const T weight = row.keep(exp(allowed - row.max(allowed)));
  return weight / row.sum(weight);
}
