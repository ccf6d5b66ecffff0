// clang-format off
#pragma kernary elementwise copy(Tensor self, Tensor src) -> self unpromoted(self, src) \
    detail::sized_as(self) detail::any_out detail::verbatim
// clang-format on
template <class To, class From>
From copy(To /*self*/, From src) {
  return src;
}

// clang-format off
#pragma kernary elementwise copy(Tensor self, *, dtype? dtype = none) -> dtype \
    detail::any_out detail::verbatim
// clang-format on
template <class T>
T copy(T self) {
  return self;
}
