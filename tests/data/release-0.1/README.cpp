#pragma kernary elementwise swiglu(Tensor gate, Tensor up) to_float
template <class T> T swiglu(T gate, T up) { return gate / (1 + exp(-gate)) * up; }
