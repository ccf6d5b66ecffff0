// The windows and reducers of the pooling ops.
//
// With `ceil_mode`, their declarations round the number of windows up, but leave out a window that
// would start in the padding after the input.
#pragma once

#include "sliding.h"

inline Window2d pool_window(IntList size, Optional<IntList> stride, IntList padding,
                            IntList dilation = {}) {
  const auto along = [&](i64 i) {
    return Window{size[i], stride.value_or(size)[i], padding[i], max(dilation[i], i64{1})};
  };
  return size.size() == 1 ? Window2d{{}, along(0)} : Window2d{along(0), along(1)};
}

/// Shares an axis of the input out among `count` windows, which may overlap.
struct AdaptiveWindow {
  i64 extent;
  i64 count;

  i64 place(i64 o, i64 tap) const { return o * extent / count + tap; }
  Span taps(i64 o, i64 /*extent*/) const {
    return {0, ceil_div((o + 1) * extent, count) - place(o, 0)};
  }
};

struct AdaptiveWindow2d {
  AdaptiveWindow y;
  AdaptiveWindow x;
};

AdaptiveWindow2d adaptive_window(auto out, auto input) {
  return {{input.size(2), out.size(2)}, {input.size(3), out.size(3)}};
}

struct Maximum {
  template <class T>
  T start() const {
    return lowest<T>;
  }
  template <class T>
  T add(T most, T value, auto /*weight*/) const {
    const T larger = value > most ? value : most;
    // `value + value` keeps a NaN. With a plain `value`, LLVM would merge the two tests and lose
    // its `max`.
    return value != value ? T(value + value) : larger;
  }
  auto finish(auto most, const auto& /*place*/) const { return most; }
};

struct Average {
  bool ceil_mode;
  bool counts_padding;
  Optional<i64> divisor;

  template <class T>
  T start() const {
    return 0;
  }
  template <class T>
  T add(T sum, T value, auto /*weight*/) const {
    return sum + value;
  }
  template <class T>
  T finish(T sum, const WindowPlace<Window2d>& at) const {
    return sum / static_cast<T>(divisor.value_or(counted(at.window.y, at.y, at.height) *
                                                 counted(at.window.x, at.x, at.width)));
  }

  i64 counted(const Window& window, i64 o, i64 extent) const {
    // A constant divisor is far cheaper than one for each lane.
    if (!ceil_mode && (counts_padding || window.padding == 0)) return window.size;
    const i64 margin = counts_padding ? window.padding : 0;
    return min(window.place(o, window.size), extent + margin) - max(window.place(o, 0), -margin);
  }
};

/// A window may be a whole image, so the sum is an f64.
struct AdaptiveAverage {
  template <class T>
  f64 start() const {
    return 0;
  }
  auto add(auto sum, auto value, auto /*weight*/) const { return sum + value; }
  f64 finish(f64 sum, const WindowPlace<AdaptiveWindow2d>& at) const {
    return sum / static_cast<f64>(at.window.y.taps(at.y, at.height).size() *
                                  at.window.x.taps(at.x, at.width).size());
  }
};
