#pragma kernary elementwise split(Tensor x) -> (i64 whole, Tensor fraction) to_float
template <class T>
auto split(T x) {
  return results(floor(x), x - floor(x));
}

#pragma kernary general block_size(f32[N] x) -> i64[] tune(BLOCK = 256 | 16) body(put(out, BLOCK)) over()
void put(auto out, i64 size) { out() = size; }

#pragma kernary graph layer(f32[B, 3] x, f32![B] totals) -> y weights("layer.safetensors")
{
  check(B <= 8, "the batch is too large")
  y = relu(linear(x, weight("w"), weight("b")))
  add(totals, sum(y, [1]), out=totals)
}
