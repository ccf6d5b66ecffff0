// Stands in for the result of a general op, and passes each value that the op assigns through the
// elementwise ops that follow it in a graph.

template <class T, class Shape, class Finish>
struct Epilogue {
  using Value = T;

  template <class Store>
  struct Element {
    Store store;
    void operator=(Value value) const { store(value); }
  };

  Shape shape;  ///< A view with the result's sizes.
  Finish finish;

  i64 size(int axis) const { return shape.size(axis); }
  static constexpr bool is_dense(int axis) { return Shape::is_dense(axis); }

  template <class... Indices>
  auto operator()(Indices... indices) const {
    const auto store = [this, indices...](Value value) { finish(value, indices...); };
    return Element<decltype(store)>{store};
  }
};

/// `finish(value, indices...)` computes and stores all that follows from one value.
template <class T, class Shape, class Finish>
Epilogue<T, Shape, Finish> make_epilogue(Shape shape, Finish finish) {
  return {shape, finish};
}
