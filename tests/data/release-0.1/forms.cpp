#pragma kernary reduction norm(Tensor x, int[]? dim=none, bool keepdim=false, Scalar eps=0) to_float
template <class T>
struct norm {
  T eps;

  T identity() const { return 0; }
  T map(T x) const { return x * x; }
  T combine(T a, T b) const { return a + b; }
  T finish(T total, i64 count) const { return sqrt(total + eps); }
};
#pragma kernary row standardise(Tensor x, int dim=-1, Scalar eps=1e-5) to_float
template <class T>
T standardise(Row<T> row, T x, T eps) {
  const T centred = x - row.mean(x);
  return centred * rsqrt(row.mean(centred * centred) + eps);
}
#pragma kernary foreach momentum(Tensor![] weights, Tensor![] speeds, Tensor[] grads, Scalar rate)
template <class T>
void momentum(T& weight, T& speed, T grad, T rate) {
  speed = T(0.9) * speed + grad;
  weight -= rate * speed;
}
