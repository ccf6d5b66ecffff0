// The register tile, where nearly all of a product's time goes.
//
// A few rows of the result, a few vectors wide, stay in registers. Each step along k loads those
// vectors of the right matrix, and multiplies them by one broadcast number for each row.
#pragma once

#include "vectors.h"

/// For f32: 6 by 16 with AVX2 and with NEON, 8 by 32 with AVX-512, and 6 by 8 with SSE.
/// Strips choose their own heights, and with AVX-512 a wider tile.
template <class T>
struct TileShape {
#ifdef __aarch64__
  static constexpr int vectors = 4;
#else
  static constexpr int vectors = 2;
#endif
  static constexpr int lanes = vector_lanes<T>;
  static constexpr int width = vectors * lanes;
  static constexpr int height = sizeof(Vector<T>) == 64 ? 8 : 6;
};

/// A tile's columns of the right matrix. Distances are in bytes.
struct TileColumns {
  const char* data;
  i64 step;        ///< From one k to the next.
  i64 next_panel;  ///< To the 17th column.
  i64 last_panel;  ///< The furthest offset of a panel, which those past it repeat.
};

/// Where `are_pairs`, each f32 of both factors holds two bf16 terms: see pairs.h.
template <class T, int height, bool are_pairs = false, int vectors = TileShape<T>::vectors>
struct Tile {
  static constexpr int lanes = vector_lanes<T>;
  Vector<T> sums[height][vectors];

  Tile() {
#pragma unroll
    for (int i = 0; i < height * vectors; ++i) sums[i / vectors][i % vectors] = 0;
  }

  /// Adds the terms at `k`. Each row's numbers are `row_step` bytes apart.
  void add_terms(const char* const* rows, i64 row_step, const Vector<T>* factors, i64 k) {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      const Vector<T> number = detail::machine::load<T>(rows[i] + k * row_step);
#pragma unroll
      for (int j = 0; j < vectors; ++j) {
        if constexpr (are_pairs) {
          sums[i][j] = add_pair_products(sums[i][j], number, factors[j]);
        } else {
          sums[i][j] = add_products<T>(sums[i][j], number, factors[j]);
        }
      }
    }
  }

  void add_terms(const char* const* rows, i64 row_step, TileColumns columns, i64 k) {
    Vector<T> factors[vectors];
#pragma unroll
    for (int j = 0; j < vectors; ++j) {
      const int column = j * lanes;
      const i64 panel = column / panel_width;
      const i64 offset = panel == 0 ? 0 : min(panel * columns.next_panel, columns.last_panel);
      factors[j] = detail::machine::load<Vector<T>>(columns.data + k * columns.step + offset +
                                                    column % panel_width * sizeof(T));
    }
    add_terms(rows, row_step, factors, k);
  }

  /// Adds the sums to those in memory, or else starts those. `pitch` is in numbers.
  void accumulate(T* totals, i64 pitch, bool adds) const {
    const auto total = [&](int i, int j) -> auto& { return vector_at(totals + i * pitch + j); };
    if (adds) {
      each_vector([&](int i, int j, Vector<T> sum) { total(i, j) += sum; });
    } else {
      each_vector([&](int i, int j, Vector<T> sum) { total(i, j) = sum + T(0); });
    }
  }

  /// Calls `visit(row, column, vector)` for each vector of sums.
  void each_vector(auto visit) const {
#pragma unroll
    for (int i = 0; i < height; ++i) {
#pragma unroll
      for (int j = 0; j < vectors; ++j) visit(i, j * lanes, sums[i][j]);
    }
  }
};
