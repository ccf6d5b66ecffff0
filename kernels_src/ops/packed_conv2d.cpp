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
  Value operator()(i64 m, i64 k) const {
    const Pixel pixel(m, height, width);
    const i64 tap = k / images.size(1);
    const i64 y = window.y.place(pixel.y, tap / window.x.size);
    const i64 x = window.x.place(pixel.x, tap % window.x.size);
    const bool is_inside = is_within(y, images.size(2)) && is_within(x, images.size(3));
    return is_inside ? images(pixel.b, k % images.size(1), y, x) : Value(0);
  }
};

#ifdef KERNARY_CPU

/// A block of a row is read in place if it is one stretch of the image's memory, and is otherwise
/// copied a stretch at a time.
template <class Images>
class PixelReader {
  using T = ValueOf<Images>;

 public:
  PixelReader(const PixelRows<Images>& rows, i64 top, i64 start, i64 depth)
      : rows_(rows),
        pixel_(top, rows.height, rows.width),
        tap_y_(start / rows.images.size(1) / rows.window.x.size),
        tap_x_(start / rows.images.size(1) % rows.window.x.size),
        channel_(start % rows.images.size(1)),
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
    const bool joins_taps = Images::is_dense(1) && window.x.dilation == 1 &&
                            images.axes.offset(0, 0, 0, 1) == channels && left >= 0 &&
                            left + window.x.size <= images.size(3);
    i64 tap_y = tap_y_;
    i64 tap_x = tap_x_;
    for (i64 done = 0, channel = channel_; done < depth_; channel = 0) {
      const i64 taps = joins_taps ? window.x.size - tap_x : 1;
      const i64 count = min(taps * channels - channel, depth_ - done);
      const i64 y = window.y.place(pixel_.y, tap_y);
      const i64 x = window.x.place(pixel_.x, tap_x);
      if (!is_within(y, images.size(2)) || !is_within(x, images.size(3))) {
        each_element<T>(count, [&](i64 i) { buffer[done + i] = 0; });
      } else if (Images::holds_values && Images::is_dense(1) && count == depth_) {
        return images.at(pixel_.b, channel, y, x).address;
      } else {
        copy_along<1>(buffer + done, channels_at(images, pixel_.b, y, x), 0, channel, count);
      }
      done += count;
      tap_x += taps;
      tap_y += tap_x == window.x.size ? 1 : 0;
      tap_x = tap_x == window.x.size ? 0 : tap_x;
    }
    return reinterpret_cast<const char*>(buffer);
  }

  /// As a matrix of one row.
  template <class E, detail::Access access, class... Axes>
  static auto channels_at(detail::View<E, access, Axes...> images, i64 b, i64 y, i64 x) {
    return detail::view<E, access>(images.at(b, 0, y, x).address, detail::Repeated{1},
                                   images.axes.rest.first);
  }

  const PixelRows<Images>& rows_;
  Pixel pixel_;
  i64 tap_y_;
  i64 tap_x_;
  i64 channel_;
  i64 depth_;
};

template <class Images>
PixelReader<Images> read_rows(const PixelRows<Images>& rows, i64 top, i64 start, i64 depth) {
  return {rows, top, start, depth};
}

#endif

/// A batch of one product.
auto packed_conv2d(auto out, auto input, const auto* weight, auto bias, Window2d window) {
  return [=](i64) {
    const PixelRows<decltype(input)> rows{input, window, out.size(2), out.size(3)};
    const auto output = [=](i64 m, i64 first, i64 count, auto sums) {
      const Pixel pixel(m, out.size(2), out.size(3));
      each_element<ValueOf<decltype(input)>>(count, [&](i64 j) {
        out(pixel.b, first + j, pixel.y, pixel.x) = with_bias(sums(j), bias, first + j);
      });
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
        over(n < ceil_div(features, 64), m < ceil_div(B * OH * OW, 192)) \
        cost(min(B * OH * OW, 192) * min(features, 64) * KH * KW * C / 16) \
    cuda(multiply_block(packed_conv2d(out, input, weight, bias, \
            window_of(KH, KW, stride, padding, dilation)))) \
        grid(ceil_div(B * OH * OW, 64) * ceil_div(features, 64)) block(16, 16)
// clang-format on
