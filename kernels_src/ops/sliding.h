// Reduces a window of each channel to one value, for pooling and depthwise convolution.
//
// A reducer has `start<T>()`, `add(state, value, weight)` and `finish(state, place)`. It may have
// `weights`, a view of [channel, 1, tap row, tap column]. Taps in the padding are skipped, and the
// others are added in row-major order whatever the layout.
#pragma once

#include "../gemm/basics.h"
#include "window.h"

/// The output whose window was reduced.
template <class Windows>
struct WindowPlace {
  const Windows& window;
  i64 height, width;  ///< Of the input.
  i64 c, y, x;
};

template <class Reducer>
constexpr bool has_weights = requires(Reducer reducer) { reducer.weights; };

auto weight_of(const auto& reducer, i64 c, i64 tap_y, i64 tap_x) {
  if constexpr (requires { reducer.weights; }) {
    return reducer.weights(c, 0, tap_y, tap_x);
  } else {
    return 1;
  }
}

template <class Windows>
void finish_window(auto out, auto input, const Windows& window, const auto& reducer, auto state,
                   i64 b, i64 c, i64 y, i64 x) {
  const WindowPlace<Windows> place{window, input.size(2), input.size(3), c, y, x};
  out(b, c, y, x) = static_cast<ValueOf<decltype(input)>>(reducer.finish(state, place));
}

/// Calls `visit(tap_y, tap_x, input_y, input_x)`.
void each_tap(auto input, const auto& window, i64 y, i64 x, auto visit) {
  const Span rows = window.y.taps(y, input.size(2));
  const Span columns = window.x.taps(x, input.size(3));
  for (i64 i = rows.first; i < rows.last; ++i) {
    for (i64 j = columns.first; j < columns.last; ++j)
      visit(i, j, window.y.place(y, i), window.x.place(x, j));
  }
}

/// One output.
void reduce_window(auto out, auto input, auto window, auto reducer, i64 b, i64 c, i64 y, i64 x) {
  auto state = reducer.template start<ValueOf<decltype(input)>>();
  each_tap(input, window, y, x, [&](i64 i, i64 j, i64 row, i64 column) {
    state = reducer.add(state, input(b, c, row, column), weight_of(reducer, c, i, j));
  });
  finish_window(out, input, window, reducer, state, b, c, y, x);
}

#ifdef KERNARY_CPU

// The launches in the ops' declarations count their units with these sizes.
constexpr i64 unit_channels = 64;
constexpr i64 unit_height = 8;
constexpr i64 most_weighted_taps = 81;

template <class Reducer>
void slide_across_channels(auto out, auto input, const auto& window, const Reducer& reducer, i64 b,
                           Span channels, Span rows) {
  using T = ValueOf<decltype(input)>;
  using State = decltype(reducer.template start<T>());
  const i64 count = channels.size();
  alignas(64) T weights[has_weights<Reducer> ? most_weighted_taps : 1][unit_channels];
  if constexpr (has_weights<Reducer>) {
    for (i64 tap = 0; tap < window.y.size * window.x.size; ++tap) {
      for (i64 c = 0; c < count; ++c) {
        weights[tap][c] =
            weight_of(reducer, channels.first + c, tap / window.x.size, tap % window.x.size);
      }
    }
  }
  alignas(64) State states[unit_channels];
  for (i64 y = rows.first; y < rows.last; ++y) {
    for (i64 x = 0; x < out.size(3); ++x) {
      each_element<T>(unit_channels, [&](i64 c) { states[c] = reducer.template start<T>(); });
      each_tap(input, window, y, x, [&](i64 i, i64 j, i64 row, i64 column) {
        each_element<T>(count, [&](i64 c) {
          T weight = 1;
          if constexpr (has_weights<Reducer>) weight = weights[i * window.x.size + j][c];
          states[c] = reducer.add(states[c], input(b, channels.first + c, row, column), weight);
        });
      });
      each_element<T>(count, [&](i64 c) {
        finish_window(out, input, window, reducer, states[c], b, channels.first + c, y, x);
      });
    }
  }
}

void slide_along_row(auto out, auto input, const Window2d& window, const auto& reducer, i64 b,
                     i64 c, i64 y) {
  using T = ValueOf<decltype(input)>;
  constexpr i64 stretch = 512;
  alignas(64) decltype(reducer.template start<T>()) states[stretch];
  const Span taps = window.y.taps(y, input.size(2));
  for (i64 first = 0; first < out.size(3); first += stretch) {
    const i64 count = min(out.size(3) - first, stretch);
    each_element<T>(count, [&](i64 x) { states[x] = reducer.template start<T>(); });
    for (i64 i = taps.first; i < taps.last; ++i) {
      for (i64 j = 0; j < window.x.size; ++j) {
        const Span inside = window.x.outputs(j, first + count, input.size(3));
        const i64 from = max(inside.first, first);
        const T weight = weight_of(reducer, c, i, j);
        each_element<T>(inside.last - from, [&](i64 x) {
          auto& state = states[from - first + x];
          state = reducer.add(state, input(b, c, window.y.place(y, i), window.x.place(from + x, j)),
                              weight);
        });
      }
    }
    each_element<T>(count, [&](i64 x) {
      finish_window(out, input, window, reducer, states[x], b, c, y, first + x);
    });
  }
}

/// The unit at (c, y), counted in units. Vectors lie along whichever axis is dense.
template <class Input, class Windows>
void reduce_windows(auto out, Input input, Windows window, auto reducer, i64 b, i64 c, i64 y) {
  const Span channels{c * unit_channels, min((c + 1) * unit_channels, out.size(1))};
  const Span rows{y * unit_height, min((y + 1) * unit_height, out.size(2))};
  if constexpr (is_same<Windows, Window2d> && !Input::is_dense(1)) {
    for (c = channels.first; c < channels.last; ++c) {
      for (y = rows.first; y < rows.last; ++y)
        slide_along_row(out, input, window, reducer, b, c, y);
    }
  } else {
    slide_across_channels(out, input, window, reducer, b, channels, rows);
  }
}

#endif
