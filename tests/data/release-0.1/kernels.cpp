#include "constants.h"

#pragma kernary elementwise swiglu(Tensor gate, Tensor up, Scalar beta=1.0) to_float
template <class T>
T swiglu(T gate, T up, T beta) {
  return gate / (1 + exp(-beta * gate)) * up;
}
