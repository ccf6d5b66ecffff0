#pragma once

template <class T>
Vector<T> add_products(Vector<T> sum, Vector<T> a, Vector<T> b) {
#pragma clang fp contract(fast)
  return sum + a * b;
}

/// For integers and complex numbers, and for what is too small to fill a vector.
void multiply_plainly(auto out, auto left, auto right, auto bias, i64 b, i64 top, i64 bottom,
                      i64 first, i64 last) {
  using T = ValueOf<decltype(out)>;
  for (i64 m = top; m < bottom; ++m) {
    for (i64 n = first; n < last; ++n) {
      T sum(0);
      for (i64 k = 0; k < left.size(2); ++k) sum = add_product(sum, left(b, m, k), right(b, k, n));
      out(b, m, n) = with_bias(sum, bias, m, n);
    }
  }
}

/// One row against columns that are dense: dot products, four at a time to share the row's loads.
/// Memory is read faster if those four lie far apart.
template <class T>
void dot_columns(T* sums, auto left, auto right, i64 b, i64 m, i64 first, i64 columns) {
  constexpr int lanes = vector_lanes<T>;
  constexpr int together = 4;
  const i64 depth = left.size(2);
  const i64 apart = (columns + together - 1) / together;
  for (i64 j = 0; j < apart; ++j) {
    const auto column = [&](int i) { return first + min(j + i * apart, columns - 1); };
    Vector<T> partial[together] = {};
    i64 k = 0;
    for (; k + lanes <= depth; k += lanes) {
      const auto row = make_vector<T>([&](i64 lane) { return left(b, m, k + lane); });
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const auto part = make_vector<T>([&](i64 lane) { return right(b, k + lane, column(i)); });
        partial[i] = add_products<T>(partial[i], row, part);
      }
    }
#pragma unroll
    for (int i = 0; i < together; ++i) {
      T sum = 0;
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) sum += partial[i][lane];
      for (i64 rest = k; rest < depth; ++rest)
        sum = add_product(sum, left(b, m, rest), right(b, rest, column(i)));
      sums[j + i * apart] = sum;
    }
  }
}

/// One row against rows that are dense: a weighted sum of those, eight at a time.
template <class T>
void add_rows(T* sums, auto left, auto right, i64 b, i64 m, i64 first, i64 columns) {
  constexpr int together = 8;
  const i64 apart = left.size(2) / together;
  for (i64 j = 0; j < columns; ++j) sums[j] = 0;
  const auto add = [&]<int count>(i64 k) {
    T factors[count];
#pragma unroll
    for (int i = 0; i < count; ++i) factors[i] = left(b, m, k + i * apart);
    detail::in_lanes<vector_lanes<T>>(columns, [&](i64 j) {
      T sum = sums[j];
#pragma unroll
      for (int i = 0; i < count; ++i)
        sum = add_product(sum, factors[i], right(b, k + i * apart, first + j));
      sums[j] = sum;
    });
  };
  for (i64 k = 0; k < apart; ++k) add.template operator()<together>(k);
  for (i64 k = together * apart; k < left.size(2); ++k) add.template operator()<1>(k);
}

/// Each element of `right` is used about once, so it is read where it is.
void multiply_few_rows(auto out, auto left, auto right, auto bias, i64 b, i64 strip) {
  using T = ValueOf<decltype(out)>;
  constexpr i64 width = 128;
  constexpr bool has_dense_columns = decltype(right)::is_dense(1);
  // Rows are read faster in long pieces, so one strip takes its neighbours' columns too. The groups
  // come in pairs, which two threads can share.
  constexpr i64 most_strips = has_dense_columns ? 1 : 8;
  const i64 strips = (out.size(2) - 1) / width + 1;
  const i64 groups = ((strips - 1) / (2 * most_strips) + 1) * 2;
  const i64 group = (strips - 1) / groups + 1;
  if (strip % group != 0) return;
  const i64 first = strip * width;
  const i64 columns = min(out.size(2) - first, group * width);
  if constexpr (is_floating<T>) {
    alignas(64) T sums[most_strips * width];
    for (i64 m = 0; m < out.size(1); ++m) {
      if constexpr (has_dense_columns) {
        dot_columns(sums, left, right, b, m, first, columns);
      } else {
        add_rows(sums, left, right, b, m, first, columns);
      }
      for (i64 j = 0; j < columns; ++j)
        out(b, m, first + j) = with_bias(sums[j], bias, m, first + j);
    }
  } else {
    multiply_plainly(out, left, right, bias, b, 0, out.size(1), first, first + columns);
  }
}

/// A tile of the result, summed a slice of k at a time from copies that fit the caches.
template <class T>
struct Tile {
  static constexpr i64 height = 132;
  static constexpr i64 width = 96;
  static constexpr i64 slice = 1024 / sizeof(T);
  static constexpr int lanes = vector_lanes<T>;
  // A patch of `band` rows and two vectors takes most of the registers.
  static constexpr int band = sizeof(Vector<T>) == 64 ? 12 : 6;
  static constexpr int panel = 2 * lanes;

  Vector<T> sums[height][width / lanes];
  Vector<T> panels[width / panel][slice][2];
  alignas(64) T rows[band][slice];

  /// Spare columns repeat the last, and are never stored.
  void copy_panels(auto right, i64 b, i64 start, i64 depth, i64 first, i64 columns) {
    constexpr int side = detail::Turn<sizeof(T)>::side;
    constexpr int turned = detail::Turn<sizeof(T)>::width;
    const auto place = [&](i64 k, i64 j) {
      return reinterpret_cast<T*>(panels[j / u64{panel}][k]) + j % u64{panel};
    };
    // Whole vectors, read along whichever axis is dense.
    i64 done_depth = 0;
    i64 done_columns = 0;
    if constexpr (decltype(right)::is_dense(2)) {
      done_depth = depth;
      done_columns = columns & -lanes;
      for (i64 k = 0; k < depth; ++k) {
        for (i64 j = 0; j < done_columns; j += lanes) {
          __builtin_prefetch(right.at(b, start + k + 8, first + j).address);
          *reinterpret_cast<Vector<T>*>(place(k, j)) =
              make_vector<T>([&](i64 lane) { return right(b, start + k, first + j + lane); });
        }
      }
    } else {
      done_depth = depth & -side;
      done_columns = columns & -turned;
      for (i64 j = 0; j < done_columns; j += turned) {
        for (i64 k = 0; k < done_depth; k += side) {
          alignas(16) T square[turned][side];
#pragma unroll
          for (int i = 0; i < turned; ++i) {
            detail::in_lanes<side>(side, [&](i64 lane) {
              square[i][lane] = right(b, start + k + lane, first + j + i);
            });
          }
          detail::Turn<sizeof(T)>::run(reinterpret_cast<char*>(place(k, j)), sizeof panels[0][0],
                                       reinterpret_cast<char*>(square), sizeof square[0]);
        }
      }
    }
    for (i64 j = 0; j < ((columns + panel - 1) & -panel); ++j) {
#pragma clang loop vectorize(disable)
      for (i64 k = j < done_columns ? done_depth : 0; k < depth; ++k)
        *place(k, j) = right(b, start + k, first + min(j, columns - 1));
    }
  }

  void copy_rows(auto left, i64 b, i64 start, i64 depth, i64 top, i64 bottom) {
#pragma clang loop unroll(disable)
    for (int i = 0; i < band; ++i) {
      const i64 m = min(top + i, bottom - 1);
      detail::in_lanes<lanes>(depth, [&](i64 k) { rows[i][k] = left(b, m, start + k); });
    }
  }

  void add_patch(i64 row, i64 column, i64 depth, bool is_first) {
    Vector<T> patch[band][2] = {};
    const auto* factors = panels[column / panel];
    const auto step = [&](i64 k) {
#pragma unroll
      for (int i = 0; i < band; ++i) {
        patch[i][0] = add_products<T>(patch[i][0], rows[i][k], factors[k][0]);
        patch[i][1] = add_products<T>(patch[i][1], rows[i][k], factors[k][1]);
      }
    };
    // The next panel follows this one, and comes from the second cache.
    for (i64 k = 0; k < depth; ++k) {
      __builtin_prefetch(factors[k + 8]);
      step(k);
    }
#pragma unroll
    for (int i = 0; i < 2 * band; ++i) {
      Vector<T>& sum = sums[row + i / 2][column / lanes + i % 2];
      sum = is_first ? patch[i / 2][i % 2] : sum + patch[i / 2][i % 2];
    }
  }
};

void multiply_tile(auto out, auto left, auto right, auto bias, i64 b, i64 top, i64 first) {
  using T = ValueOf<decltype(out)>;
  const i64 rows = min(out.size(1) - top, Tile<f32>::height);
  const i64 columns = min(out.size(2) - first, Tile<f32>::width);
  if constexpr (is_floating<T>) {
    Tile<T> tile;
    // One slice at least, so that an empty sum is 0.
    for (i64 start = 0; start == 0 || start < left.size(2); start += tile.slice) {
      const i64 depth = min(left.size(2) - start, tile.slice);
      tile.copy_panels(right, b, start, depth, first, columns);
      for (i64 row = 0; row < rows; row += tile.band) {
        tile.copy_rows(left, b, start, depth, top + row, top + rows);
        for (i64 column = 0; column < columns; column += tile.panel)
          tile.add_patch(row, column, depth, start == 0);
      }
    }
    for (i64 i = 0; i < rows; ++i) {
      const auto* sums = reinterpret_cast<const T*>(tile.sums[i]);
      for (i64 j = 0; j < columns; ++j)
        out(b, top + i, first + j) = with_bias(sums[j], bias, top + i, first + j);
    }
  } else {
    multiply_plainly(out, left, right, bias, b, top, top + rows, first, first + columns);
  }
}
