// silu(gate) * up in one pass over memory, and with one rounding to f16 or bf16.
#pragma kernary elementwise swiglu(Tensor gate, Tensor up) to_float
template <class T>
T swiglu(T gate, T up) {
  return gate / (T(1) + exp(-gate)) * up;
}
