#pragma kernary elementwise isnan(Tensor self) -> bool exact_out
template <class T>
bool isnan(T self) {
  return std::isnan(self);
}
