// Loads vectors from matrices of any layout and float dtype.
#pragma once

#include "../product.h"

template <class T, int count>
using Lanes = T __attribute__((ext_vector_type(count)));

template <class T>
Vector<T> add_products(Vector<T> sum, Vector<T> a, Vector<T> b) {
  if constexpr (detail::machine::has_fma) {
    return __builtin_elementwise_fma(a, b, sum);
  } else {
    return sum + a * b;
  }
}

#ifdef __AVX512BF16__
/// Each lane of `a` and `b` is two bf16 numbers, and both of their products are added.
inline Vector<f32> add_pair_products(Vector<f32> sum, Vector<f32> a, Vector<f32> b) {
  using Pairs = __bf16 __attribute__((vector_size(64)));
  return __builtin_ia32_dpbf16ps_512(sum, __builtin_bit_cast(Pairs, a),
                                     __builtin_bit_cast(Pairs, b));
}
#else
Vector<f32> add_pair_products(Vector<f32> sum, Vector<f32> a, Vector<f32> b);
#endif

template <class T>
Vector<T>& vector_at(T* aligned) {
  return *reinterpret_cast<Vector<T>*>(aligned);
}

template <class T, int count>
Lanes<T, count> make_lanes(auto value) {
  T lanes[count];
  detail::in_lanes<count>(count, [&](i64 lane) { lanes[lane] = value(lane); });
  return __builtin_bit_cast(Lanes<T, count>, lanes);
}

template <class T>
Vector<T> gather(auto value) {
  Vector<T> lanes;
#pragma unroll
  for (int lane = 0; lane < vector_lanes<T>; ++lane) lanes[lane] = value(lane);
  return lanes;
}

/// Every `step`-th number, for a step that is a constant. It may read up to a step past the last.
template <class T>
Vector<T> load_every(i64 step, const T* numbers) {
  const auto* bytes = reinterpret_cast<const char*>(numbers);
  if (step == 1) return detail::machine::load<Vector<T>>(bytes);
  if (step == 2) return detail::machine::load<Lanes<T, 2 * vector_lanes<T>>>(bytes).even;
  return gather<T>([&](int lane) { return numbers[lane * step]; });
}

template <class E, detail::Access access>
detail::Reference<E, access> moved(detail::Reference<E, access> element, i64 bytes) {
  return {element.address + bytes, element.tensor_end};
}

/// An element and those after it in memory, as a matrix of one row.
template <class E, detail::Access access>
auto row_at(detail::Reference<E, access> first, i64 count) {
  return detail::view<E, access>(first.address, detail::Repeated{1}, detail::Dense{count});
}

template <class T>
auto matrix_at(T* numbers, i64 rows, i64 columns, i64 pitch) {
  using namespace detail;
  return view<Element<T, T>, Access::read>(numbers, Strided{rows, pitch}, Dense{columns});
}

/// It may also clear up to a vector's worth of numbers after those.
template <class T>
void clear(T* numbers, i64 count) {
  for (i64 i = 0; i < count; i += vector_lanes<T>)
    detail::machine::store(reinterpret_cast<char*>(numbers + i), Vector<T>(0));
}

template <class E, detail::Access access, class... Axes>
constexpr i64 element_bytes(const detail::View<E, access, Axes...>&) {
  return E::bytes;
}

/// The element and those after it in memory. The commonest dtypes are spelt out, because a loop for
/// the vectoriser takes much longer to compile.
template <int count, class E, detail::Access access>
auto load_lanes(detail::Reference<E, access> first) {
  using namespace detail;
  using T = decltype(E::read(nullptr));
  if constexpr (is_same<E, Element<T, T>>) {
    return machine::load<Lanes<T, count>>(first.address);
  } else if constexpr (is_same<E, Element<bf16, bf16>>) {
    const auto bits = machine::load<Lanes<u16, count>>(first.address);
    return bit_cast<Lanes<f32, count>>(__builtin_convertvector(bits, Lanes<u32, count>) << 16);
#ifdef KERNARY_HAS_HALF_INSTRUCTIONS
  } else if constexpr (is_same<E, Element<f16, f16>>) {
    return __builtin_convertvector(machine::load<Lanes<_Float16, count>>(first.address),
                                   Lanes<f32, count>);
#endif
  } else {
    return make_lanes<T, count>([&](i64 lane) { return E::read(first.address + lane * E::bytes); });
  }
}

/// So many elements along one axis of a matrix, from (i, j) on.
template <int axis, int count, class Matrix>
auto load_along(const Matrix& matrix, i64 i, i64 j) {
  if constexpr (Matrix::is_dense(axis) && requires { matrix.at(i, j); }) {
    return load_lanes<count>(matrix.at(i, j));
  } else {
    return make_lanes<ValueOf<Matrix>, count>(
        [&](i64 lane) { return axis == 0 ? matrix(i + lane, j) : matrix(i, j + lane); });
  }
}

/// Transposes a square in each 16 bytes of some vectors, which is the cheapest kind of shuffle.
template <class T, int... lane>
struct SquareShuffles {
  static constexpr int lanes = sizeof...(lane);
  static constexpr int side = 16 / sizeof(T);
  using V = Lanes<T, lanes>;

  /// Alternates `step` lanes of `a` and of `b`, from one half of each square's row.
  template <int half, int step>
  static V zip(V a, V b) {
    return __builtin_shufflevector(a, b,
                                   (lane / side * side + half * side / 2 + lane % step +
                                    lane % side / (2 * step) * step + lane / step % 2 * lanes)...);
  }

  static void transpose(V* rows) {
    if constexpr (side == 2) {
      const V first = rows[0];
      rows[0] = zip<0, 1>(first, rows[1]);
      rows[1] = zip<1, 1>(first, rows[1]);
    } else {
      const V pairs[] = {zip<0, 1>(rows[0], rows[1]), zip<1, 1>(rows[0], rows[1]),
                         zip<0, 1>(rows[2], rows[3]), zip<1, 1>(rows[2], rows[3])};
      rows[0] = zip<0, 2>(pairs[0], pairs[2]);
      rows[1] = zip<1, 2>(pairs[0], pairs[2]);
      rows[2] = zip<0, 2>(pairs[1], pairs[3]);
      rows[3] = zip<1, 2>(pairs[1], pairs[3]);
    }
  }

  /// Transposes as many vectors as each has lanes.
  template <int run = lanes / 2>
  static void transpose_whole(V* rows) {
    if constexpr (run < side) {
#pragma unroll
      for (int i = 0; i < lanes; i += side) transpose(rows + i);
    } else {
      detail::swap_corners<run, lane...>(rows);
      transpose_whole<run / 2>(rows);
    }
  }

  /// The vector whose 16-byte parts are `part(first)`, `part(first + 1)` and so on.
  static V joined(auto part, int first = 0);
};

template <class T>
struct ShufflesOf {
  template <class, int... lane>
  using With = SquareShuffles<T, lane...>;
};
template <class T, int lanes = vector_lanes<T>>
using Shuffles = __make_integer_seq<ShufflesOf<T>::template With, int, lanes>;

template <class T, int... lane>
auto SquareShuffles<T, lane...>::joined(auto part, int first) -> V {
  if constexpr (lanes == side) {
    return part(first);
  } else {
    using Half = Shuffles<T, lanes / 2>;
    return __builtin_shufflevector(Half::joined(part, first),
                                   Half::joined(part, first + lanes / side / 2), lane...);
  }
}

/// How many of a matrix's next `columns` can be loaded by `load_rows`, counting spare lanes.
template <class Matrix>
i64 vector_columns(const Matrix&, i64 columns) {
  constexpr int lanes = vector_lanes<ValueOf<Matrix>>;
  return (Matrix::is_dense(1) ? columns : columns + lanes - 1) & -lanes;
}
template <class Stored>
i64 vector_columns(const Packed<Stored>&, i64 columns) {
  constexpr int lanes = vector_lanes<detail::Wide<Stored>>;
  return (columns + lanes - 1) & -lanes;
}

/// A vector from each of `count` rows, where `count` is a multiple of 4. Memory is read along
/// whichever axis is dense. Lanes past the last column repeat it.
template <int count, class Matrix, class T = ValueOf<Matrix>>
void load_rows(Vector<T>* rows, const Matrix& matrix, i64 top, i64 first) {
  constexpr int lanes = vector_lanes<T>;
  constexpr int side = Shuffles<T>::side;
  const auto column = [&](i64 lane) { return min(first + lane, matrix.size(1) - 1); };
  if constexpr (Matrix::is_dense(1)) {
#pragma unroll
    for (int i = 0; i < count; ++i) rows[i] = load_along<1, lanes>(matrix, top + i, first);
  } else if constexpr (count == lanes) {
    // Whole cache lines: columns a multiple of 4 KB apart would evict each other's unread parts.
#pragma unroll
    for (int i = 0; i < count; ++i) rows[i] = load_along<0, lanes>(matrix, top, column(i));
    Shuffles<T>::transpose_whole(rows);
  } else {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      rows[i] = Shuffles<T>::joined([&](int part) {
        return load_along<0, side>(matrix, top + i / side * side, column(part * side + i % side));
      });
    }
#pragma unroll
    for (int i = 0; i < count; i += side) Shuffles<T>::transpose(rows + i);
  }
}

/// How many rows `load_rows` best takes at once, of a matrix whose rows are not dense.
template <class Matrix>
constexpr int transposed_rows = Matrix::is_dense(0) && vector_lanes<ValueOf<Matrix>> == 16 ? 16 : 4;

/// Copies a block of a matrix to `place(row, column)`, which must be aligned for a vector at each
/// multiple of its lanes. The columns from `columns` to `width` get harmless values.
template <class Matrix, class T = ValueOf<Matrix>>
void copy_block(auto place, const Matrix& matrix, i64 top, i64 rows, i64 first, i64 columns,
                i64 width) {
  constexpr int lanes = vector_lanes<T>;
  const i64 whole_rows = rows & -4;
  const i64 whole_columns = vector_columns(matrix, columns);
  const auto copy = [&]<int count>(i64 i, i64 j) {
    Vector<T> vectors[count];
    load_rows<count>(vectors, matrix, top + i, first + j);
#pragma unroll
    for (int row = 0; row < count; ++row) vector_at(place(i + row, j)) = vectors[row];
  };
  if constexpr (Matrix::is_dense(1)) {
    for (i64 i = 0; i < whole_rows; i += 4) {
      for (i64 j = 0; j < whole_columns; j += lanes) copy.template operator()<4>(i, j);
    }
  } else {
    constexpr int most = transposed_rows<Matrix>;
    for (i64 j = 0; j < whole_columns; j += lanes) {
      i64 i = 0;
      for (; most > 4 && i + most <= rows; i += most) copy.template operator()<most>(i, j);
      for (; i < whole_rows; i += 4) copy.template operator()<4>(i, j);
    }
  }
  for (i64 i = whole_columns == width ? whole_rows : 0; i < rows; ++i) {
    const i64 done = i < whole_rows ? whole_columns : 0;
#pragma clang loop vectorize(disable)
    for (i64 j = done; j < width; j += lanes) vector_at(place(i, j)) = T(0);
#pragma clang loop vectorize(disable)
    for (i64 j = done; j < columns; ++j) *place(i, j) = matrix(top + i, first + j);
  }
}

/// Copies elements along one axis of a matrix, from (i, j) on.
template <int axis, class Matrix, class T = ValueOf<Matrix>>
void copy_along(T* to, const Matrix& matrix, i64 i, i64 j, i64 count) {
  constexpr int lanes = vector_lanes<T>;
  if (Matrix::is_dense(axis) && count >= lanes) {
    for (i64 done = 0; done < count; done += lanes) {
      const i64 at = min(done, count - lanes);  // The last vector overlaps the one before.
      detail::machine::store(
          reinterpret_cast<char*>(to + at),
          load_along<axis, lanes>(matrix, axis == 0 ? i + at : i, axis == 0 ? j : j + at));
    }
    return;
  }
#pragma clang loop vectorize(disable)
  for (i64 at = 0; at < count; ++at) to[at] = axis == 0 ? matrix(i + at, j) : matrix(i, j + at);
}
