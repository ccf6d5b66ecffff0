// A number that the dtype cannot hold is refused. A tensor is cast.
// clang-format off
#pragma kernary elementwise masked_fill(Tensor self, Tensor<bool> mask, Scalar<int> value) \
    unpromoted(mask) checked(value) exact_out
#pragma kernary elementwise masked_fill(Tensor self, Tensor<bool> mask, Tensor value) -> self \
    unpromoted(mask, value) checked(value) exact_out
// clang-format on
template <class T, class Given>
T masked_fill(T self, bool mask, Given value) {
  const T filler = cast<T>(value);
  return mask ? filler : self;
}
