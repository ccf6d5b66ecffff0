// The first overload of each pair takes the calls that may convert a float to an integer.
// clang-format off
#pragma kernary elementwise copy(Tensor<int> self, Tensor<float|complex> src) -> self \
    unpromoted(self, src) detail::sized_as(self) detail::any_out revision(2)
#pragma kernary elementwise copy(Tensor<any> self, Tensor<any> src) -> self unpromoted(self, src) \
    detail::sized_as(self) detail::any_out detail::verbatim
// clang-format on
template <class To, class From>
From copy(To /*self*/, From src) {
  return src;
}

// clang-format off
#pragma kernary elementwise copy(Tensor<float|complex> self, *, dtype? dtype = none) -> dtype \
    detail::any_out detail::verbatim revision(2)
#pragma kernary elementwise copy(Tensor<any> self, *, dtype? dtype = none) -> dtype \
    detail::any_out detail::verbatim
// clang-format on
template <class T>
T copy(T self) {
  return self;
}
