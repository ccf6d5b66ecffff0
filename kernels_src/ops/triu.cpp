// clang-format off
#pragma kernary general triu(T[*B, M, N] self, Scalar<int> diagonal = 0) -> T[*B, M, N] \
    in_place(self) body(triu(out, self, diagonal, b, m, n)) over(b < B, m < M, n < N)
// clang-format on
void triu(auto out, auto self, i64 diagonal, i64 b, i64 m, i64 n) {
  const auto value = self(b, m, n);
  out(b, m, n) = n - m >= diagonal ? value : decltype(value)(0);
}
