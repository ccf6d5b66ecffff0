// A convolution as an implicit GEMM: the left matrix has a row for each output pixel, which is read
// from the image as it is needed. That is fastest when the channels are innermost.

#include "../gemm/gemm.h"
#include "window.h"

/// Its columns are in the order of the packed weights: tap row, tap column, channel.
template <class Images>
struct PixelRows {
  using Value = ValueOf<Images>;
  Images images;
  Window2d window;
  i64 height;  ///< Of the result.
  i64 width;

  static constexpr bool is_dense(int axis) { return axis == 1 && Images::is_dense(1); }
  i64 size(int axis) const {
    return axis == 0 ? images.size(0) * height * width
                     : window.y.size * window.x.size * images.size(1);
  }
  Tap tap_at(u64 k) const {
    const u64 place = k / images.size(1);
    return {i64(place / window.x.size), i64(place % window.x.size), i64(k % images.size(1))};
  }
  Value operator()(i64 m, i64 k) const {
    return padded_element(images, window, Pixel(m, height, width), tap_at(k), 0);
  }
};

#ifdef KERNARY_CPU

template <class Images>
constexpr bool holds_bf16<PixelRows<Images>> = holds_bf16<Images>;

/// Reads a block of each pixel's row in turn, where the channels are innermost. A block is read in
/// place if it is one stretch of the image's memory, and is otherwise copied a stretch at a time.
template <class Images>
class StretchReader {
  using T = ValueOf<Images>;

 public:
  StretchReader(const PixelRows<Images>& rows, i64 top, i64 start, i64 depth)
      : rows_(rows),
        pixel_(top, rows.height, rows.width),
        first_(rows.tap_at(start)),
        depth_(depth) {}

  const char* next(T* buffer) {
    const char* row = read(buffer);
    pixel_.advance(rows_.height, rows_.width);
    return row;
  }

  i64 pitch() const {
    return rows_.images.at(0, 0, 0, rows_.window.x.stride).address - rows_.images.data;
  }

 private:
  const char* read(T* buffer) const {
    const auto& [images, window, height, width] = rows_;
    const i64 channels = images.size(1);
    const i64 left = window.x.place(pixel_.x, 0);
    // Then the taps in one row of the window follow on in memory.
    const bool joins_taps = window.x.dilation == 1 && images.axes.offset(0, 0, 0, 1) == channels &&
                            left >= 0 && left + window.x.size <= images.size(3);
    Tap tap = first_;
    for (i64 done = 0; done < depth_; tap.channel = 0) {
      const i64 taps = joins_taps ? window.x.size - tap.x : 1;
      const i64 count = min(taps * channels - tap.channel, depth_ - done);
      const i64 y = window.y.place(pixel_.y, tap.y);
      const i64 x = window.x.place(pixel_.x, tap.x);
      const auto first = images.at(pixel_.b, tap.channel, y, x);
      if (!is_within(y, images.size(2)) || !is_within(x, images.size(3))) {
        clear(buffer + done, count);
      } else if (Images::holds_values && count == depth_) {
        return first.address;
      } else {
        copy_along<1>(buffer + done, row_at(first, count), 0, 0, count);
      }
      done += count;
      tap.x += taps;
      tap.y += tap.x == window.x.size ? 1 : 0;
      tap.x = tap.x == window.x.size ? 0 : tap.x;
    }
    return reinterpret_cast<const char*>(buffer);
  }

  const PixelRows<Images>& rows_;
  Pixel pixel_;
  Tap first_;
  i64 depth_;
};

/// The same for any other layout, such as that of a network's first input. It gathers each element.
template <class Images>
class GatheringReader {
  using T = ValueOf<Images>;

 public:
  GatheringReader(const PixelRows<Images>& rows, i64 top, i64 start, i64 depth)
      : rows_(rows), pixel_(top, rows.height, rows.width), depth_(depth) {
    Tap tap = rows.tap_at(start);
    for (i64 k = 0; k < ceil_div(depth, lanes) * lanes; ++k) {
      downs_[k] = tap.y * rows.window.y.dilation;
      acrosses_[k] = tap.x * rows.window.x.dilation;
      offsets_[k] =
          rows.images.at(0, tap.channel, downs_[k], acrosses_[k]).address - rows.images.data;
      if (k + 1 < depth) tap.advance(rows.window.x.size, rows.images.size(1));
    }
  }

  const char* next(T* buffer) {
    const auto& [images, window, height, width] = rows_;
    const i64 y = window.y.place(pixel_.y, 0);
    const i64 x = window.x.place(pixel_.x, 0);
    const auto corner = images.at(pixel_.b, 0, y, x);
    if (y >= 0 && x >= 0 && window.y.place(pixel_.y, window.y.size - 1) < images.size(2) &&
        window.x.place(pixel_.x, window.x.size - 1) < images.size(3)) {
      for (i64 k = 0; k < depth_; k += lanes)
        vector_at(buffer + k) =
            gather<T>([&](int i) -> T { return moved(corner, offsets_[k + i]); });
    } else {
#pragma clang loop vectorize(disable)
      for (i64 k = 0; k < depth_; ++k) {
        const bool is_inside =
            is_within(y + downs_[k], images.size(2)) && is_within(x + acrosses_[k], images.size(3));
        buffer[k] = is_inside ? static_cast<T>(moved(corner, offsets_[k])) : T(0);
      }
    }
    pixel_.advance(height, width);
    return reinterpret_cast<const char*>(buffer);
  }

  i64 pitch() const { return 0; }

 private:
  static constexpr int lanes = vector_lanes<T>;
  const PixelRows<Images>& rows_;
  Pixel pixel_;
  i64 depth_;
  i64 downs_[block_depth];
  i64 acrosses_[block_depth];
  i64 offsets_[block_depth];
};

template <class Images>
auto read_rows(const PixelRows<Images>& rows, i64 top, i64 start, i64 depth) {
  using Reader = detail::If<Images::is_dense(1), StretchReader<Images>, GatheringReader<Images>>;
  return Reader(rows, top, start, depth);
}

#endif

/// A batch of one product.
auto packed_conv2d(auto out, auto input, const auto* weight, auto bias, Window2d window) {
  return [=](i64) {
    const PixelRows<decltype(input)> rows{input, window, out.size(2), out.size(3)};
    const auto output = [=](Span pixels, Span features, auto sums) {
      Pixel pixel(pixels.first, out.size(2), out.size(3));
      for (i64 i = 0; i < pixels.size(); ++i, pixel.advance(out.size(2), out.size(3))) {
        each_element<ValueOf<decltype(input)>>(features.size(), [&](i64 j) {
          const i64 feature = features.first + j;
          out(pixel.b, feature, pixel.y, pixel.x) = with_bias(sums(i, j), bias, feature);
        });
      }
    };
    return product_of(rows, packed(weight, rows.size(1), out.size(1)), output);
  };
}

// `conv2d` with one group, where weight[p, y, x, c, j] is the plain weight's [16 * p + j, c, y, x],
// or 0 past its end.
// clang-format off
#pragma kernary general packed_conv2d(T<float>[B, C, H, W] input, \
        T[ceil_div(features, 16), KH, KW, C, 16] weight, T[features]? bias = none, \
        int[2] stride = 1, int[2] padding = 0, int[2] dilation = 1, *, int features) \
    -> T[B, features, OH := (H + 2 * padding[0] - dilation[0] * (KH - 1) - 1) / stride[0] + 1, \
         OW := (W + 2 * padding[1] - dilation[1] * (KW - 1) - 1) / stride[1] + 1] \
    check(min(stride[0], stride[1]) > 0 && min(dilation[0], dilation[1]) > 0, \
        "stride and dilation must be positive") \
    check(min(padding[0], padding[1]) >= 0, "padding must not be negative") \
    check(C * KH * KW > 0, "weight must not be empty") \
    check(H + 2 * padding[0] > dilation[0] * (KH - 1) && W + 2 * padding[1] > dilation[1] * (KW - 1), \
        "the kernel is larger than the padded input") \
    pointers(weight) epilogue \
    cpu(multiply_block(packed_conv2d(out, input, weight, bias, \
            window_of(KH, KW, stride, padding, dilation))(0), m, n)) \
        over(m < ceil_div(B * OH * OW, 192), n < ceil_div(features, 128) * (1 + (features > 64))) \
        cost(min(B * OH * OW, 192) * min(features, 64) * KH * KW * C / 8) \
    cuda(multiply_block(packed_conv2d(out, input, weight, bias, \
            window_of(KH, KW, stride, padding, dilation)))) \
        grid(ceil_div(B * OH * OW, 64) * ceil_div(features, 64)) block(16, 16)
// clang-format on
