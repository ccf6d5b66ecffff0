// Attention on a CPU.
#pragma once

#include "../gemm/cpu/few_rows.h"
#include "head.h"

// The launches in the op's declaration count their units with these sizes.
constexpr i64 unit_queries = 32;
constexpr i64 unit_lone_queries = 4;
constexpr i64 widest_head = 256;

/// Attends with a tile's width of queries, one in each lane. So the softmax needs no operation
/// across lanes, and both products broadcast the keys and the values from where they are.
template <class H>
class QueryTile {
  using T = typename H::T;
  using Shape = TileShape<T>;
  static constexpr int height = Shape::height;
  static constexpr int lanes = Shape::lanes;
  static constexpr i64 width = Shape::width;
  static constexpr i64 block_keys = 96;
  static constexpr i64 staged_columns = 24;
  static constexpr bool needs_staging =
      !decltype(H::key)::holds_values || !decltype(H::value)::holds_values;

 public:
  /// Apart from the rest, which could else not be kept in registers.
  struct Memory {
    alignas(64) T largest[width];
    alignas(64) T total[width];
    alignas(64) T queries[widest_head][width];
    alignas(64) T scores[block_keys + 1][width];
    alignas(64) T sums[widest_head + height][width];
    alignas(64) T staged[needs_staging ? block_keys * staged_columns : 1];
  };

  QueryTile(const H& head, i64 top, i64 count, Memory& memory)
      : head_(head), top_(top), count_(count), own_(memory) {}

  void run() {
    const i64 columns = head_.value.size(1);
    copy_block([&](i64 e, i64 j) { return &own_.queries[e][j]; }, transposed(head_.query), 0,
               head_.query.size(1), top_, count_, width);
    each_element<T>(width, [&](i64 j) {
      own_.largest[j] = lowest<T>;
      own_.total[j] = 0;
    });
    each_element<T>(ceil_div(columns, height) * height * width,
                    [&](i64 i) { own_.sums[0][i] = 0; });
    const i64 end = head_.keys_for(top_ + count_ - 1);
    for (i64 first = 0; first < end; first += block_keys) {
      const Visible visible = visible_keys(first, min(end - first, block_keys));
      if (visible.count == 0) continue;
      score(first, visible.count);
      apply_masks(first, visible);
      raise(visible.count);
      add_values(first, visible.count);
    }
    write(columns);
  }

 private:
  /// Of a block, the mask hides all keys from `count` on, and none before `clear`.
  struct Visible {
    i64 clear;
    i64 count;
  };

  /// Elements in memory as T. Distances are in bytes.
  struct Block {
    const char* data;
    i64 row_pitch;
    i64 column_pitch;
  };

  template <class Matrix>
  Block stage(const Matrix& matrix, i64 top, i64 rows, i64 first, i64 columns) {
    if constexpr (Matrix::holds_values) {
      return {matrix.at(top, first).address, matrix.at(1, 0).address - matrix.data,
              matrix.at(0, 1).address - matrix.data};
    } else {
      for (i64 i = 0; i < rows; ++i)
        copy_along<1>(own_.staged + i * columns, matrix, top + i, first, columns);
      return {reinterpret_cast<const char*>(own_.staged), columns * i64{sizeof(T)}, sizeof(T)};
    }
  }

  static TileColumns columns_at(const T* rows) {
    return {reinterpret_cast<const char*>(rows), width * sizeof(T), panel_width * sizeof(T),
            width * sizeof(T)};
  }

  Visible visible_keys(i64 first, i64 keys) const {
    if (!head_.mask) return {keys, keys};
    alignas(64) u8 hidden[block_keys] = {};
    alignas(64) u8 changed[block_keys] = {};
    for (i64 l = top_; l < top_ + count_; ++l) {
      detail::in_lanes<H::has_boolean_mask ? 16 : lanes>(keys, [&](i64 s) {
        const auto entry = head_.mask.value(l, first + s);
        if constexpr (H::has_boolean_mask) {
          hidden[s] += !entry;
          changed[s] |= !entry;
        } else {
          hidden[s] += entry == lowest<decltype(entry + 0)>;
          changed[s] |= entry != 0;
        }
      });
    }
    Visible visible{0, keys};
    while (visible.count > 0 && hidden[visible.count - 1] == count_) --visible.count;
    while (visible.clear < visible.count && changed[visible.clear] == 0) ++visible.clear;
    return visible;
  }

  /// Rows lie far apart where heads are interleaved, and the hardware does not foresee that.
  static void prefetch_rows(const auto& matrix, i64 top) {
    for (i64 column = 0; column < matrix.size(1); column += 64 / element_bytes(matrix)) {
#pragma unroll
      for (int i = 0; i < height; ++i) __builtin_prefetch(matrix.at(top + i, column).address, 0, 2);
    }
  }

  void score(i64 first, i64 keys) {
    const i64 depth = head_.key.size(1);
    for (i64 s = 0; s < keys; s += height) {
      const i64 count = min(keys - s, i64{height});
      const Block block = stage(head_.key, first + s, count, 0, depth);
      const char* rows[height];
#pragma unroll
      for (int i = 0; i < height; ++i) rows[i] = block.data + min(i, count - 1) * block.row_pitch;
      if (head_.key.size(0) > block_keys) {
        prefetch_rows(head_.key, first + s + 2 * height);
        prefetch_rows(head_.value, first + s);
      }
      Tile<T, height> tile;
      for (i64 e = 0; e < depth; ++e)
        tile.add_terms(rows, block.column_pitch, columns_at(own_.queries[0]), e);
      tile.each_vector([&](int i, int j, Vector<T> sum) {
        vector_at(&own_.scores[s + i][j]) = sum * head_.scale;
      });
    }
  }

  void add_mask(i64 first, Span keys) {
    alignas(64) T biases[width][block_keys];
    for (i64 j = 0; j < count_; ++j) {
      each_element<T>(keys.size(),
                      [&](i64 s) { biases[j][s] = head_.bias(top_ + j, first + keys.first + s); });
    }
    const auto by_key = transposed(matrix_at(biases[0], count_, block_keys, block_keys));
    for (i64 j = 0; j < count_; j += lanes) {
      for (i64 s = 0; s < keys.size(); s += 4) {
        Vector<T> own[4];
        load_rows<4>(own, by_key, s, j);
#pragma unroll
        for (int i = 0; i < 4; ++i) vector_at(&own_.scores[keys.first + s + i][j]) += own[i];
      }
    }
  }

  void apply_masks(i64 first, Visible visible) {
    if (visible.clear < visible.count) add_mask(first, {visible.clear & -4, visible.count});
    for (i64 s = max(top_ + 1 - first, i64{0}); s < visible.count && head_.is_causal; ++s) {
      const int earlier = static_cast<int>(first + s - top_);
      each_element<T>(width, [&](i64 j) {
        own_.scores[s][j] = static_cast<int>(j) < earlier ? lowest<T> : own_.scores[s][j];
      });
    }
  }

  /// Turns the scores into weights, and finds how much the earlier sums shrink.
  void raise(i64 keys) {
    alignas(64) T offsets[width];
    alignas(64) T sums[width];
    for (i64 j = 0; j < width; j += lanes) {
      Vector<T> largest = vector_at(&own_.largest[j]);
      // The row after the scores is raised with them, and gives that shrinkage.
      vector_at(&own_.scores[keys][j]) = largest;
      for (i64 s = 0; s < keys; ++s) {
        const Vector<T> own = vector_at(&own_.scores[s][j]);
        largest = own > largest ? own : largest;
      }
      vector_at(&own_.largest[j]) = largest;
      vector_at(&offsets[j]) = largest == lowest<T> ? Vector<T>(0) : largest;
      vector_at(&sums[j]) = T(0);
    }
    for (i64 s = 0; s <= keys; ++s) {
      detail::in_lanes<lanes, Shape::vectors>(width, [&](i64 j) {
        own_.scores[s][j] = detail::exp_of_nonpositive(own_.scores[s][j] - offsets[j]);
      });
      if (s == keys) break;
#pragma unroll
      for (i64 j = 0; j < width; j += lanes) vector_at(&sums[j]) += vector_at(&own_.scores[s][j]);
    }
    for (i64 j = 0; j < width; j += lanes) {
      Vector<T>& total = vector_at(&own_.total[j]);
      total = add_products<T>(vector_at(&sums[j]), total, vector_at(&own_.scores[keys][j]));
    }
  }

  void add_values(i64 first, i64 keys) {
    const i64 columns = head_.value.size(1);
    for (i64 left = 0; left < columns; left += staged_columns) {
      const i64 count = min(columns - left, staged_columns);
      const Block block = stage(head_.value, first, keys, left, count);
      for (i64 v = 0; v < count; v += height) {
        const char* rows[height];
#pragma unroll
        for (int i = 0; i < height; ++i)
          rows[i] = block.data + min(v + i, count - 1) * block.column_pitch;
        Tile<T, height> tile;
        for (i64 s = 0; s < keys; ++s)
          tile.add_terms(rows, block.row_pitch, columns_at(own_.scores[0]), s);
        tile.each_vector([&](int i, int j, Vector<T> part) {
          Vector<T>& sum = vector_at(&own_.sums[left + v + i][j]);
          sum = add_products<T>(part, sum, vector_at(&own_.scores[keys][j]));
        });
      }
    }
  }

  void write(i64 columns) {
    const auto sums = matrix_at(own_.sums[0], columns, width, width);
    // The queries are no longer needed, so their memory takes the transposed sums.
    T* rows = own_.queries[0];
    copy_block([&](i64 j, i64 v) { return rows + j * widest_head + v; }, transposed(sums), 0,
               (count_ + 3) & -4, 0, columns, ceil_div(columns, lanes) * lanes);
    for (i64 j = 0; j < count_; ++j) {
      const T factor = reciprocal_of_total(own_.total[j]);
      each_element<T>(
          columns, [&](i64 v) { head_.output(top_ + j, v, rows[j * widest_head + v] * factor); });
    }
  }

  const H& head_;
  i64 top_;
  i64 count_;
  Memory& own_;
};

/// The `unit`-th few queries, where no row of the head is wider than `widest_head`.
template <class H>
void attend_in_tiles(const H& head, i64 unit) {
  constexpr i64 width = TileShape<typename H::T>::width;
  const i64 end = min((unit + 1) * unit_queries, head.query.size(0));
  typename QueryTile<H>::Memory memory;
  for (i64 top = unit * unit_queries; top < end; top += width)
    QueryTile<H>(head, top, min(end - top, width), memory).run();
}

/// One query, with vectors along the rows. It gives at most `widest_head` columns of its result.
template <class H>
class LoneQuery {
  using T = typename H::T;
  static constexpr int lanes = vector_lanes<T>;

 public:
  static constexpr i64 block_keys = 64;

  void start(i64 l, Span columns) {
    l_ = l;
    columns_ = columns;
    largest_ = lowest<T>;
    total_ = 0;
    each_element<T>(columns.size(), [&](i64 v) { sums_[v] = 0; });
  }

  void add_block(const H& head, i64 first) {
    const i64 keys = min(head.keys_for(l_) - first, block_keys);
    if (keys <= 0) return;
    alignas(64) T scores[block_keys + lanes];
    for (i64 s = 0; s + 8 <= keys; s += 8) score<8>(head, first + s, scores + s);
    for (i64 s = keys & -8; s < keys; ++s) score<1>(head, first + s, scores + s);
    const T earlier = largest_;
    T largest = earlier;
    for (i64 s = 0; s < keys; ++s) {
      scores[s] = head.score(scores[s], l_, first + s);
      largest = max(largest, scores[s]);
    }
    largest_ = largest;
    // The earlier largest score is raised with the others, and gives how much the sums shrink.
    vector_at(&scores[ceil_div(keys, lanes) * lanes]) = earlier;
    for (i64 s = keys; s % lanes != 0; ++s) scores[s] = earlier;
    each_element<T>((keys / lanes + 1) * lanes, [&](i64 s) {
      scores[s] = detail::exp_of_nonpositive(scores[s] - offset_for(largest));
    });
    each_element<T>(columns_.size(), [&](i64 v) { sums_[v] *= scores[keys]; });
    total_ *= scores[keys];
    for (i64 s = 0; s + 8 <= keys; s += 8) add_values<8>(head, first + s, scores + s);
    for (i64 s = keys & -8; s < keys; ++s) add_values<1>(head, first + s, scores + s);
  }

  void write(const H& head) const {
    const T factor = reciprocal_of_total(total_);
    each_element<T>(columns_.size(),
                    [&](i64 v) { head.output(l_, columns_.first + v, sums_[v] * factor); });
  }

 private:
  /// Several keys share each load of the query, and do not wait for one another.
  template <int count>
  void score(const H& head, i64 first, T* scores) const {
    const i64 depth = head.key.size(1);
    const i64 whole = depth & -lanes;
    Vector<T> products[count] = {};
    for (i64 e = 0; e < whole; e += lanes) {
      const Vector<T> query = load_along<1, lanes>(head.query, l_, e);
#pragma unroll
      for (int i = 0; i < count; ++i)
        products[i] =
            add_products<T>(products[i], query, load_along<1, lanes>(head.key, first + i, e));
    }
#pragma unroll
    for (int i = 0; i < count; ++i) scores[i] = sum_of_lanes<T, lanes>(products[i]);
#pragma clang loop vectorize(disable)
    for (i64 e = whole; e < depth; ++e) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        scores[i] = add_product<T>(scores[i], head.query(l_, e), head.key(first + i, e));
    }
  }

  template <int count>
  void add_values(const H& head, i64 first, const T* scores) {
    T weights[count];
#pragma unroll
    for (int i = 0; i < count; ++i) total_ += weights[i] = scores[i];
    const i64 left = columns_.first;
    each_element<T>(columns_.size(), [&](i64 v) {
      T sum = sums_[v];
#pragma unroll
      for (int i = 0; i < count; ++i)
        sum = add_product<T>(sum, weights[i], head.value(first + i, left + v));
      sums_[v] = sum;
    });
  }

  i64 l_;
  Span columns_;
  T largest_;
  T total_;
  alignas(64) T sums_[widest_head];
};

/// The `part`-th `widest_head` columns of the `unit`-th few queries. These take turns at each block
/// of keys, which is so read from memory once.
template <class H>
void attend_alone(const H& head, i64 unit, i64 part) {
  const i64 top = unit * unit_lone_queries;
  const i64 count = min(head.query.size(0) - top, unit_lone_queries);
  const Span columns{part * widest_head, min((part + 1) * widest_head, head.value.size(1))};
  LoneQuery<H> queries[unit_lone_queries];
  for (i64 i = 0; i < count; ++i) queries[i].start(top + i, columns);
  for (i64 first = 0; first < head.keys_for(top + count - 1); first += LoneQuery<H>::block_keys) {
#pragma clang loop unroll(disable)
    for (i64 i = 0; i < count; ++i) queries[i].add_block(head, first);
  }
#pragma clang loop unroll(disable)
  for (i64 i = 0; i < count; ++i) queries[i].write(head);
}
