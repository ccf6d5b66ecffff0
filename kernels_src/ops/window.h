// The window that a convolution or a pooling op slides over an image.
#pragma once

#include "../gemm/basics.h"

/// The i from 0 up to `count` for which `origin + i * step` lies from 0 up to `extent`.
inline Span span_within(i64 origin, i64 step, i64 count, i64 extent) {
  const auto steps_to = [&](i64 place) { return (max(place - origin, i64{0}) + step - 1) / step; };
  return {min(steps_to(0), count), min(steps_to(extent), count)};
}

/// Along one axis. A tap is one place in the window.
struct Window {
  i64 size = 1;
  i64 stride = 1;
  i64 padding = 0;  ///< Before the first element.
  i64 dilation = 1;

  /// Where in the input a tap of the output `o` lies.
  i64 place(i64 o, i64 tap) const { return o * stride - padding + tap * dilation; }
  /// How many inputs so many neighbouring outputs span.
  i64 reach(i64 outputs) const { return (outputs - 1) * stride + (size - 1) * dilation + 1; }
  /// The taps of the output `o` that are not in the padding.
  Span taps(i64 o, i64 extent) const { return span_within(place(o, 0), dilation, size, extent); }
};

struct Window2d {
  Window y;
  Window x;
};

/// Lists of one number describe a 1-D op, whose images are one row high.
inline Window2d window_of(i64 height, i64 width, IntList stride, IntList padding,
                          IntList dilation) {
  if (stride.size() == 1) return {{}, {width, stride[0], padding[0], dilation[0]}};
  return {{height, stride[0], padding[0], dilation[0]},
          {width, stride[1], padding[1], dilation[1]}};
}

/// With "same", an odd amount of padding has its larger half after the elements.
inline Window2d window_of(i64 height, i64 width, IntList stride, Choice padding, IntList dilation) {
  Window2d window = window_of(height, width, stride, IntList(), dilation);
  if (padding == "same") {
    window.y.padding = (height - 1) * window.y.dilation / 2;
    window.x.padding = (width - 1) * window.x.dilation / 2;
  }
  return window;
}

inline bool is_within(i64 place, i64 extent) {
  return static_cast<u64>(place) < static_cast<u64>(extent);
}

/// A pixel of a batch of images, by its index in row-major order.
struct Pixel {
  i64 b, y, x;

  Pixel() = default;
  Pixel(u64 index, u64 height, u64 width)
      : b(index / width / height), y(index / width % height), x(index % width) {}

  void advance(i64 height, i64 width) {
    if (++x < width) return;
    x = 0;
    if (++y < height) return;
    y = 0;
    ++b;
  }
};

/// One term of a convolution's sum.
struct Tap {
  i64 y, x, channel;

  void advance(i64 width, i64 channels) {
    if (++channel < channels) return;
    channel = 0;
    if (++x < width) return;
    x = 0;
    ++y;
  }
};

template <class Images>
ValueOf<Images> padded_element(const Images& images, const Window2d& window, Pixel pixel, Tap tap,
                               i64 first_channel) {
  const i64 y = window.y.place(pixel.y, tap.y);
  const i64 x = window.x.place(pixel.x, tap.x);
  const bool is_inside = is_within(y, images.size(2)) && is_within(x, images.size(3));
  return is_inside ? images(pixel.b, first_channel + tap.channel, y, x) : 0;
}
