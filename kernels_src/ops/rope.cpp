// Rotary position embedding, in which element d turns with element d + D/2, as in Llama.
// clang-format off
#pragma kernary general rope(T<float>[*B, S, D] self, A<float>[*B, S, D] cos, \
        A<float>[*B, S, D] sin) -> T[*B, S, D] expand(cos, sin) in_place(self) \
    check(D % 2 == 0, "the last size of self must be even") \
    body(rope(out, self, cos, sin, b, s, d, d + D / 2)) over(b < B, s < S, d < D / 2) cost(2)
// clang-format on
void rope(auto out, auto self, auto cos, auto sin, i64 b, i64 s, i64 low, i64 high) {
  const auto x = self(b, s, low);
  const auto y = self(b, s, high);
  out(b, s, low) = x * cos(b, s, low) - y * sin(b, s, low);
  out(b, s, high) = y * cos(b, s, high) + x * sin(b, s, high);
}
