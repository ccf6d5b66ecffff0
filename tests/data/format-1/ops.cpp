#pragma kernary elementwise triple(Tensor x)
template <class T>
T triple(T x) {
  return 3 * x;
}

#pragma kernary elementwise quotient(Tensor x, Tensor y, Scalar? least=none, *, \
    str<"up"|"down"> way="down", int scale=1) dtypes(int) check(scale > 0, "scale must be positive") \
    fails("y has a zero")
template <class T>
T quotient(T x, T y, Optional<T> least, Choice way, i64 scale, Status& status) {
  status.fail_if(y == 0, 1);
  const T whole = (way == "up" ? x + y - 1 : x) / (y == 0 ? T(1) : y) * T(scale);
  return least && whole < *least ? *least : whole;
}

#pragma kernary reduction squares(Tensor x, int[]? dim=none, bool keepdim=false) to_float
template <class T>
struct squares {
  T identity() const { return 0; }
  T map(T x) const { return x * x; }
  T combine(T a, T b) const { return a + b; }
  T finish(T total, i64 count) const { return total; }
};

#pragma kernary row centre(Tensor x, int dim=-1) to_float
template <class T>
T centre(Row<T> row, T x) {
  return x - row.mean(x);
}

#pragma kernary foreach step(Tensor![] weights, Tensor[] grads, Scalar rate)
template <class T>
void step(T& weight, T grad, T rate) {
  weight -= rate * grad;
}

#pragma kernary general outer(T<float>[M] a, T[N] b) -> T[M, N] check(M <= 1000, "a is too long") \
    body(product(out, a, b, m, n)) over(m < M, n < N)
void product(auto out, auto a, auto b, i64 m, i64 n) { out(m, n) = a(m) * b(n); }
