// clang-format off
#pragma kernary general tril(T[*B, M, N] self, Scalar<int> diagonal = 0) -> T[*B, M, N] \
    in_place(self) body(tril(out, self, diagonal, b, m, n)) over(b < B, m < M, n < N)
// clang-format on
void tril(auto out, auto self, i64 diagonal, i64 b, i64 m, i64 n) {
  const auto value = self(b, m, n);
  out(b, m, n) = n - m <= diagonal ? value : decltype(value)(0);
}
