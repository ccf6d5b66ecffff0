// A 3x3 convolution by Winograd's F(2x2, 3x3), which takes 16 multiplies for four outputs, not 36.
//
// A patch of 4x4 inputs gives a tile of 2x2 outputs. Patches and filters are each transformed into
// 16 points. For each point, the sum over the channels is a matrix product, and an output is nine
// of those sums, added or subtracted. Larger tiles would be faster, but lose digits.

#include "../gemm/gemm.h"
#include "window.h"

#ifdef KERNARY_CPU

constexpr int patch_side = 4;
constexpr int point_count = patch_side * patch_side;
// The declaration counts its units, and sizes its scratch, with these.
constexpr i64 block_tiles = 72;
constexpr i64 most_bands = 64;
static_assert(block_tiles % VectorStrips<f32, false>::most_rows == 0 &&
              unit_columns <= block_width<f32>);

/// Along each axis, how much of each point goes into each of the two outputs.
constexpr f32 output_factors[2][patch_side] = {{1, 1, 1, 0}, {0, 1, -1, -1}};

/// The images, with their padding, as patches that overlap by half.
template <class Images>
struct PatchGrid {
  Images images;
  i64 top_padding, left_padding;
  i64 height, width;  ///< In tiles.

  i64 count() const { return images.size(0) * height * width; }
  Pixel tile(i64 index) const { return {u64(index), u64(height), u64(width)}; }

  /// Calls `read(y, x)` with the place in the image of a patch's (i, j), or gives 0 in the padding.
  template <class T>
  T value(Pixel tile, int i, int j, auto read) const {
    const i64 y = 2 * tile.y + i - top_padding;
    const i64 x = 2 * tile.x + j - left_padding;
    return is_within(y, images.size(2)) && is_within(x, images.size(3)) ? T(read(y, x)) : T(0);
  }
};

template <class Images>
PatchGrid<Images> patches_of(Images images, IntList padding, i64 out_height, i64 out_width) {
  return {images, padding[0], padding[1], ceil_div(out_height, 2), ceil_div(out_width, 2)};
}

/// Along one axis of a patch.
template <class T>
void transform(T& a, T& b, T& c, T& d) {
  const T sum = b + c;
  a = a - c;
  d = b - d;
  c = c - b;
  b = sum;
}

template <class T>
void transform_patch(const auto& grid, Pixel tile, auto read, auto write) {
  T v[patch_side][patch_side];
#pragma unroll
  for (int i = 0; i < patch_side; ++i) {
#pragma unroll
    for (int j = 0; j < patch_side; ++j) v[i][j] = grid.template value<T>(tile, i, j, read);
    transform(v[i][0], v[i][1], v[i][2], v[i][3]);
  }
#pragma unroll
  for (int j = 0; j < patch_side; ++j) {
    transform(v[0][j], v[1][j], v[2][j], v[3][j]);
#pragma unroll
    for (int i = 0; i < patch_side; ++i) write(i * patch_side + j, v[i][j]);
  }
}

/// Fills points(p, row, c) from the patch at `index`.
template <class Images>
[[gnu::noinline]] void write_points(auto points, i64 row, const PatchGrid<Images>& grid,
                                    i64 index) {
  constexpr int lanes = vector_lanes<f32>;
  const Images& images = grid.images;
  const Pixel tile = grid.tile(index);
  i64 c = 0;
  if constexpr (Images::is_dense(1)) {
    for (; c + lanes <= images.size(1); c += lanes) {
      transform_patch<Vector<f32>>(
          grid, tile, [&](i64 y, i64 x) { return load_lanes<lanes>(images.at(tile.b, c, y, x)); },
          [&](int p, Vector<f32> v) { detail::machine::store(points.at(p, row, c).address, v); });
    }
  }
#pragma clang loop vectorize(disable)
  for (; c < images.size(1); ++c) {
    transform_patch<f32>(
        grid, tile, [&](i64 y, i64 x) -> f32 { return images(tile.b, c, y, x); },
        [&](int p, f32 v) { points(p, row, c) = v; });
  }
}

/// The outputs of some tiles, for some features.
class TileBlock {
  using Strips = VectorStrips<f32, false>;
  static constexpr int lanes = vector_lanes<f32>;
  static constexpr i64 width = block_width<f32>;

 public:
  TileBlock(Packed<f32> filters, Span tiles, Span features)
      : filters_(filters), tiles_(tiles), features_(features) {}

  /// The tiles' points start at the row `top`.
  void multiply(auto points, i64 top) {
    for (int point = 0; point < point_count; ++point) {
      for (i64 start = 0; start < channels(); start += block_depth)
        add_block(points, top, point, start);
    }
  }

  void write(auto out, auto bias, const auto& grid) {
    Pixel tile = grid.tile(tiles_.first);
    for (i64 row = 0; row < tiles_.size(); ++row, tile.advance(grid.height, grid.width)) {
#pragma clang loop unroll(disable)
      for (int place = 0; place < 4; ++place) {
        const i64 y = 2 * tile.y + place / 2;
        const i64 x = 2 * tile.x + place % 2;
        if (y >= out.size(2) || x >= out.size(3)) continue;
        f32* totals = totals_[row][place];
        if (!are_finite(totals)) convolve_directly(totals, grid, tile, place / 2, place % 2);
        each_element<f32>(features_.size(), [&](i64 j) {
          const i64 feature = features_.first + j;
          out(tile.b, feature, y, x) = with_bias(totals[j], bias, feature);
        });
      }
    }
  }

 private:
  i64 channels() const { return filters_.depth / point_count; }

  void add_block(const auto& points, i64 top, int point, i64 start) {
    const i64 depth = min(channels() - start, block_depth);
    const i64 k = point * channels() + start;
    const bool is_last = k + depth == filters_.depth;
    const auto next = prefetcher_of<block_depth, width>(filters_, is_last ? 0 : k + depth,
                                                        is_last ? features_.last : features_.first);
    Strip<f32, Strips::most_rows, Prefetcher<one_piece>> strip{
        panels_at(filters_, k, features_.first), depth, features_.size(), start != 0, next};
    strip.prefetcher.spread_over(ceil_div(tiles_.size(), Strips::most_rows) *
                                 max(Strips::prefetches(depth, features_.size()), i64{1}));
    const bool ends_point = start + depth == channels();
    const char* next_block =
        points.at(point + ends_point, top, ends_point ? 0 : start + depth).address;
    for (i64 row = 0; row < tiles_.size();) {
      const i64 height = Strips::height_for(tiles_.size() - row);
      const i64 count = min(height, tiles_.size() - row);
      const auto row_at = [&](i64 i) { return points.at(point, top + i, start).address; };
#pragma clang loop unroll(disable) vectorize(disable)
      for (i64 i = 0; i < height; ++i) strip.rows[i] = row_at(row + min(i, count - 1));
      strip.next_rows =
          (row + height < tiles_.size() ? row_at(row + height) : next_block) - strip.rows[0];
      f32* sums = sums_[channels() > block_depth ? row : 0];
      Strips::multiply(strip, height, sums);
      if (ends_point) add_to_outputs(sums, row, count, point / patch_side, point % patch_side);
      row += height;
    }
  }

  void add_to_outputs(f32* sums, i64 top, i64 rows, int i, int j) {
#pragma clang loop unroll(disable)
    for (int place = 0; place < 4; ++place) {
      const int y = place / 2;
      const int x = place % 2;
      const f32 sign = output_factors[y][i] * output_factors[x][j];
      if (sign == 0) continue;
      const bool is_first = i == y && j == x;
      for (i64 row = 0; row < rows; ++row) {
#pragma unroll
        for (i64 column = 0; column < width; column += lanes) {
          Vector<f32>& total = vector_at(totals_[top + row][place] + column);
          total =
              add_products<f32>(is_first ? 0 : total, sign, vector_at(sums + row * width + column));
        }
      }
    }
  }

  bool are_finite(f32* totals) const {
    Vector<f32> zeros = 0;
    for (i64 j = 0; j < features_.size(); j += lanes)
      zeros = add_products<f32>(zeros, vector_at(totals + j), Vector<f32>(0));
    return __builtin_reduce_and(zeros == 0) != 0;
  }

  /// The transforms subtract an infinity from itself, where a plain sum would keep it.
  [[gnu::noinline]] void convolve_directly(f32* totals, const auto& grid, Pixel tile, int y,
                                           int x) {
    for (i64 j = 0; j < features_.size(); j += lanes) {
      Vector<f32> sum = 0;
#pragma clang loop unroll(disable)
      for (int tap = 0; tap < 9; ++tap) {
#pragma clang loop unroll(disable)
        for (i64 c = 0; c < channels(); ++c) {
          const f32 input = grid.template value<f32>(
              tile, y + tap / 3, x + tap % 3,
              [&](i64 row, i64 column) -> f32 { return grid.images(tile.b, c, row, column); });
          sum += input * plain_weights(tap / 3, tap % 3, c, features_.first + j);
        }
      }
      vector_at(totals + j) = sum;
    }
  }

  /// Along each axis, the three taps are the point 0, the points 1 - 2, and the point 3.
  Vector<f32> plain_weights(int y, int x, i64 channel, i64 feature) const {
    const auto tap = [](int i, auto point) {
      return i == 1 ? point(1) - point(2) : point(i / 2 * 3);
    };
    return tap(y, [&](int i) {
      return tap(x, [&](int j) {
        return load_lanes<lanes>(filters_.at((i * patch_side + j) * channels() + channel, feature));
      });
    });
  }

  Packed<f32> filters_;
  Span tiles_;
  Span features_;
  alignas(64) f32 sums_[block_tiles][width];
  alignas(64) f32 totals_[block_tiles][4][width];
};

/// The unit at (m, n), where m is a band of tiles. The points of a few tiles are ready. Those of
/// many would take too much memory, so a band makes a block's at a time, and takes all the
/// features.
void convolve_band(auto out, auto points, const f32* weight, auto bias, const auto& grid, i64 m,
                   i64 n) {
  constexpr i64 grain = VectorStrips<f32, false>::most_rows;
  const bool has_points = grid.count() < most_bands * block_tiles;
  const i64 across = ceil_div(out.size(1), unit_columns);
  const Span band =
      share_of(grid.count(), m, min(even_units(grid.count(), block_tiles), most_bands), grain);
  const i64 blocks = ceil_div(band.size(), block_tiles);
  for (i64 index = 0; index < blocks; ++index) {
    const Span part = share_of(band.size(), index, blocks, grain);
    const Span tiles{band.first + part.first, band.first + part.last};
    const i64 top = has_points ? tiles.first : m * block_tiles;
    for (i64 i = 0; !has_points && i < tiles.size(); ++i)
      write_points(points, top + i, grid, tiles.first + i);
    for (i64 j = n; j < (has_points ? n + 1 : across); ++j) {
      TileBlock block(packed(weight, point_count * points.size(2), out.size(1)), tiles,
                      share_of(out.size(1), j, across, max(TileShape<f32>::width, panel_width)));
      block.multiply(points, top);
      block.write(out, bias, grid);
    }
  }
}

#endif

// `packed_conv2d` with 3x3 filters g, each of which is given as the 4x4 matrix G g G', where the
// rows of G are [1, 0, 0], [1, 1, 1] / 2, [1, -1, 1] / 2 and [0, 0, 1].
// clang-format off
#pragma kernary general winograd_conv2d(f32[B, C, H, W] input, \
        f32[ceil_div(features, 16), 4, 4, C, 16] weight, f32[features]? bias = none, \
        int[2] padding = 0, *, int features) \
    -> f32[B, features, OH := H + 2 * padding[0] - 2, OW := W + 2 * padding[1] - 2] \
    check(min(padding[0], padding[1]) >= 0, "padding must not be negative") \
    check(C > 0, "weight must not be empty") \
    check(H + 2 * padding[0] > 2 && W + 2 * padding[1] > 2, "the kernel is larger than the padded input") \
    scratch(f32[16, ROWS := min(B * ceil_div(OH, 2) * ceil_div(OW, 2), 64 * 72), C] points) \
    pointers(weight) epilogue \
    cpu(write_points(points, t, patches_of(input, padding, OH, OW), t)) over(t < ROWS) \
        when(ROWS < 64 * 72) cost(16 * C) \
    cpu(convolve_band(out, points, weight, bias, patches_of(input, padding, OH, OW), m, n)) \
        over(m < ceil_div(ROWS, 144) * (1 + (ROWS > 72)), \
             n < min(ceil_div(features, 64), 1 + features * (ROWS < 64 * 72))) \
        cost(min(ROWS, 72) * min(features, 64) * 2 * C)
// clang-format on
