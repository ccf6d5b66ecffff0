// bf16 matrices for instructions that multiply two terms at once: AVX-512 BF16 and AMX.
//
// Neighbours along k share the bits of one f32, so the rest of the library moves them as it would a
// matrix of f32 that is half as deep. A last term with no neighbour gets a zero.
#pragma once

#include "operands.h"

#if defined(__AMX_BF16__)
/// A block's depth is padded with zeros to a multiple of this.
constexpr i64 pair_grain = 16;
#elif defined(__AVX512BF16__)
constexpr i64 pair_grain = 1;
#else
constexpr i64 pair_grain = 0;
#endif

template <class Matrix>
constexpr bool holds_bf16 = false;
template <detail::Access access, class... Axes>
constexpr bool
    holds_bf16<detail::View<detail::Element<detail::bf16, detail::bf16>, access, Axes...>> = true;
template <>
inline constexpr bool holds_bf16<Packed<detail::bf16>> = true;

template <class P>
constexpr bool multiplies_pairs =
    pair_grain != 0 && holds_bf16<decltype(P::left)> && holds_bf16<decltype(P::right)>;

template <class Matrix>
struct PairedLeft {
  using Value = f32;
  Matrix terms;

  i64 size(int axis) const { return axis == 0 ? terms.size(0) : ceil_div(terms.size(1), 2); }
};

template <class Matrix>
struct PairedRight {
  using Value = f32;
  Matrix terms;

  static constexpr bool is_dense(int axis) { return Matrix::is_dense(axis); }
  i64 size(int axis) const { return axis == 0 ? ceil_div(terms.size(0), 2) : terms.size(1); }
  Value operator()(i64 k, i64 n) const {
    using detail::bit_cast;
    const f32 second = 2 * k + 1 < terms.size(0) ? terms(2 * k + 1, n) : 0;
    return bit_cast<f32>(bit_cast<u32>(terms(2 * k, n)) >> 16 | bit_cast<u32>(second));
  }
};

template <class Matrix>
constexpr bool is_paired = false;
template <class Matrix>
constexpr bool is_paired<PairedRight<Matrix>> = true;

template <class Left, class Right, class Output>
auto in_pairs(const Product<Left, Right, Output>& product) {
  return product_of(PairedLeft<Left>{product.left}, PairedRight<Right>{product.right},
                    product.output);
}

template <class Matrix>
class PairReader {
  static constexpr i64 lanes = vector_lanes<f32>;
  using Reader = decltype(read_rows(Matrix(), 0, 0, 0));

 public:
  PairReader(const Matrix& matrix, i64 top, i64 start, i64 count)
      : count_(count),
        halves_{read_rows(matrix, top, start, min(count, block_depth)),
                read_rows(matrix, top, start + block_depth, max(count - block_depth, i64{0}))} {}

  const char* next(f32* buffer) {
    if constexpr (is_dense) {
      if (count_ % (2 * pair_grain) == 0) return next_dense(buffer);
    }
    alignas(64) f32 terms[2 * block_depth + 2 * lanes];
    for (int half = 0; half < 2; ++half) halves_[half].next(terms + half * block_depth);
    clear(terms + count_, 2 * lanes);
    for (i64 i = 0; i < count_; i += 2 * lanes) {
      const auto parts =
          detail::machine::load<Lanes<u16, 4 * lanes>>(reinterpret_cast<char*>(terms + i));
      vector_at(buffer + i / 2) = detail::bit_cast<Vector<f32>>(parts.odd);
    }
    return reinterpret_cast<const char*>(buffer);
  }

  i64 pitch() const {
    if constexpr (is_dense) {
      const Matrix& matrix = halves_[0].matrix;
      return matrix.at(1, 0).address - matrix.data;
    }
    return 0;
  }

 private:
  static constexpr bool is_dense = is_same<Reader, RowReader<Matrix>> && Matrix::is_dense(1);

  /// AMX needs rows at an even pitch, so it always gets copies.
  const char* next_dense(f32* buffer) {
    Reader& own = halves_[0];
    const char* row = own.matrix.at(own.row++, own.start).address;
    if (pair_grain == 1) return row;
#pragma clang loop unroll(disable)
    for (i64 i = 0; i < count_ / 2; i += lanes)
      vector_at(buffer + i) = detail::machine::load<Vector<f32>>(row + i * sizeof(f32));
    return reinterpret_cast<const char*>(buffer);
  }

  i64 count_;  ///< Of terms.
  Reader halves_[2];
};

template <class Matrix>
PairReader<Matrix> read_rows(const PairedLeft<Matrix>& left, i64 top, i64 start, i64 depth) {
  return {left.terms, top, 2 * start, min(2 * depth, left.terms.size(1) - 2 * start)};
}

/// Only for pairs that have both of their terms.
template <int axis, int count, class Matrix>
Lanes<f32, count> load_along(const PairedRight<Matrix>& right, i64 k, i64 n) {
  using detail::machine::load;
  if constexpr (!Matrix::is_dense(axis)) {
    return make_lanes<f32, count>(
        [&](i64 lane) { return axis == 0 ? right(k + lane, n) : right(k, n + lane); });
  } else if constexpr (axis == 0) {
    return load<Lanes<f32, count>>(right.terms.at(2 * k, n).address);
  } else {
    const auto row = [&](i64 i) {
      return __builtin_convertvector(load<Lanes<u16, count>>(right.terms.at(i, n).address),
                                     Lanes<u32, count>);
    };
    return __builtin_bit_cast(Lanes<f32, count>, row(2 * k) | row(2 * k + 1) << 16);
  }
}

template <class Matrix>
i64 vector_columns(const PairedRight<Matrix>& right, i64 columns) {
  return vector_columns(right.terms, columns);
}

template <class Matrix>
Panels<f32> read_panels(const PairedRight<Matrix>& right, PanelBuffer<f32>& buffer, i64 start,
                        i64 depth, i64 first, i64 columns) {
  const i64 whole = min(depth, right.terms.size(0) / 2 - start);
  const i64 width = ceil_div(columns, panel_width) * panel_width;
  copy_block([&](i64 k, i64 j) { return buffer.place(k, j); }, right, start, whole, first, columns,
             width);
  for (i64 k = whole; k < ceil_div(depth, pair_grain) * pair_grain; ++k) {
    for (i64 j = 0; j < width; j += panel_width) clear(buffer.place(k, j), panel_width);
#pragma clang loop vectorize(disable)
    for (i64 j = 0; k < depth && j < columns; ++j)
      *buffer.place(k, j) = right(start + k, first + j);
  }
  return buffer;
}

template <i64 depth, i64 width, class Matrix>
auto prefetcher_of(const PairedRight<Matrix>& right, i64 start, i64 first) {
  return prefetcher_of<2 * depth, width>(right.terms, 2 * start, first);
}
