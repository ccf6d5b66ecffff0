// What the CUDA loop templates iterate over. Dimension 0 is the innermost.
#pragma once

#include "../common/operands.h"

namespace kernary::detail {

constexpr int block_threads = 256;

/// A type that one instruction loads or stores. Its address must be a multiple of its size.
template <int size>
using Bytes = If<size == 1, u8, If<size == 2, u16, If<size == 4, u32, If<size == 8, u64, uint4>>>>;

/// Divides by multiplying with ceil(2^62 / divisor), which the recipe works out. Leaves the
/// remainder in `n`, which must not be negative.
inline i32 divide(i32& n, i64 divisor, i64 reciprocal) {
  // Exact, because n * divisor is below 2^62.
  const u64 high = u64{static_cast<u32>(n)} * static_cast<u32>(reciprocal >> 32);
  const auto quotient = static_cast<i32>((high + __umulhi(n, static_cast<u32>(reciprocal))) >> 30);
  n -= quotient * static_cast<i32>(divisor);
  return quotient;
}

inline i64 divide(i64& n, i64 divisor, i64 reciprocal) {
  // Too high by one at most.
  const auto estimate = static_cast<i64>(__umul64hi(static_cast<u64>(n) << 2, reciprocal));
  const i64 quotient = estimate - (estimate * divisor > n ? 1 : 0);
  n -= quotient * divisor;
  return quotient;
}

/// A position in a loop nest. `Index` is i32 where every offset fits, and else i64.
template <class Index, int rank>
struct Position {
  static constexpr int dims = rank;
  Index index[rank];

  Position() = default;
  /// The position of a unit of work. `divisors` has a count and a reciprocal for each dimension but
  /// the last.
  Position(Index unit, const i64* divisors) { place<0, rank>(unit, divisors); }

  /// Sets just the indices from `first` up to `last`.
  template <int first, int last>
  void place(Index unit, const i64* divisors) {
#pragma unroll
    for (int dim = first; dim < last - 1; ++dim) {
      index[dim] = unit;
      unit = divide(index[dim], divisors[2 * dim], divisors[2 * dim + 1]);
    }
    if constexpr (first < last) index[last - 1] = unit;
  }

  Position moved(int columns, int rows) const {
    Position other = *this;
    other.index[0] += columns;
    other.index[1] += rows;
    return other;
  }
};

template <class Index>
Index thread_number() {
  return static_cast<Index>(blockIdx.x) * block_threads + static_cast<Index>(threadIdx.x);
}

template <class E, Step step>
struct Tensor {
  using Stored = Bytes<E::bytes>;
  static constexpr i64 element_bytes = E::bytes;
  void* data;
  const i64* strides;

  template <class Index>
  Index inner_stride() const {
    return step == Step::dense ? 1 : step == Step::fixed ? 0 : static_cast<Index>(strides[0]);
  }

  template <class Index, int rank>
  Stored* at(const Position<Index, rank>& position) const {
    Index offset = position.index[0] * inner_stride<Index>();
#pragma unroll
    for (int dim = 1; dim < rank; ++dim)
      offset += position.index[dim] * static_cast<Index>(strides[dim]);
    return static_cast<Stored*>(data) + offset;
  }

  static auto decode(Stored stored) { return E::read(reinterpret_cast<const char*>(&stored)); }
  template <class Result>
  static Stored encode(Result result) {
    Stored stored;
    E::write(reinterpret_cast<char*>(&stored), result);
    return stored;
  }
};

/// An operand with one value everywhere: a number, or a 0-dim CPU tensor.
template <class T>
struct Same {
  T value;
  T operator[](int) const { return value; }
};

template <class T>
Same<T> same(T value) {
  return {value};
}

/// An element that was passed by value, in one or two words.
template <class E>
auto passed(i64 first, i64 second = 0) {
  const i64 words[] = {first, second};
  return same(E::read(reinterpret_cast<const char*>(words)));
}

}  // namespace kernary::detail
