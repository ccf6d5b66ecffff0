#pragma kernary elementwise bitwise_not(Tensor self) dtypes(bool, int) exact_out
template <class T>
T bitwise_not(T self) {
  return is_same<T, bool> ? !self : ~self;
}
