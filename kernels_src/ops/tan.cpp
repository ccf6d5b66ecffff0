#pragma kernary elementwise tan(Tensor self) to_float dtypes(float)
template <class T>
T tan(T self) {
  return std::tan(self);
}
