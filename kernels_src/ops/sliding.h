// Reduces a window of each channel to one value, for pooling and depthwise convolution.
//
// A reducer has `start<T>()`, `add(state, value, weight)` and `finish(state, place)`. It may have
// `weights`, a view of [channel, 1, tap row, tap column]. `add` also takes vectors. Taps are
// added in row-major order whatever the layout, and those in the padding change nothing.
#pragma once

#include "window.h"

#ifdef KERNARY_CPU
#include "../gemm/cpu/vectors.h"
#endif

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

template <class Input, class T = ValueOf<Input>>
Vector<T> load_channels(Input input, i64 b, i64 c, i64 y, i64 x) {
  if constexpr (Input::is_dense(1)) {
    return load_lanes<vector_lanes<T>>(input.at(b, c, y, x));
  } else {
    return gather<T>([&](int lane) { return input(b, c + lane, y, x); });
  }
}

/// Keeps a few vectors of a pixel's channels in registers. There must be a vector's worth.
template <class Reducer>
void slide_across_channels(auto out, auto input, const auto& window, const Reducer& reducer, i64 b,
                           Span channels, Span rows) {
  using T = ValueOf<decltype(input)>;
  using State = decltype(reducer.template start<T>());
  constexpr int lanes = vector_lanes<T>;
  constexpr int vectors = min(4, unit_channels / lanes);
  // The last vector of the channels overlaps the one before it.
  const i64 origin = min(channels.first, channels.last - lanes);
  const auto within = [&](i64 c) { return min(c, channels.last - lanes - origin); };
  const i64 count = ceil_div(channels.size(), vectors * lanes) * vectors * lanes;
  alignas(64) T weights[has_weights<Reducer> ? most_weighted_taps : 1][unit_channels];
  const auto weight_at = [&](i64 i, i64 j, i64 c) -> Vector<T>& {
    if constexpr (has_weights<Reducer>) return vector_at(&weights[i * window.x.size + j][c]);
    return vector_at(weights[0]);
  };
  if constexpr (has_weights<Reducer>) {
    for (i64 i = 0; i < window.y.size; ++i) {
      for (i64 j = 0; j < window.x.size; ++j) {
        for (i64 c = 0; c < count; c += lanes)
          weight_at(i, j, c) = gather<T>(
              [&](int lane) { return weight_of(reducer, origin + within(c) + lane, i, j); });
      }
    }
  }
  const auto reduce_vectors = [&](State* states, i64 c, i64 y, i64 x) {
    Lanes<State, lanes> own[vectors];
#pragma unroll
    for (int v = 0; v < vectors; ++v) own[v] = reducer.template start<T>();
    each_tap(input, window, y, x, [&](i64 i, i64 j, i64 row, i64 column) {
#pragma unroll
      for (int v = 0; v < vectors; ++v) {
        const Vector<T> values =
            load_channels(input, b, origin + within(c + v * lanes), row, column);
        own[v] = reducer.add(own[v], __builtin_convertvector(values, Lanes<State, lanes>),
                             weight_at(i, j, c + v * lanes));
      }
    });
#pragma unroll
    for (int v = 0; v < vectors; ++v)
      detail::machine::store(reinterpret_cast<char*>(states + within(c + v * lanes)), own[v]);
  };
  // If the result's channels are not dense, a few pixels at a time are transposed.
  constexpr i64 pixels = decltype(out)::is_dense(1) ? 1 : vector_lanes<State>;
  alignas(64) State states[pixels][unit_channels];
  for (i64 y = rows.first; y < rows.last; ++y) {
    for (i64 left = 0; left < out.size(3); left += pixels) {
      const i64 width = min(out.size(3) - left, pixels);
      for (i64 x = 0; x < width; ++x) {
        for (i64 c = 0; c < count; c += vectors * lanes) reduce_vectors(states[x], c, y, left + x);
      }
      State* own = &states[0][channels.first - origin];
      const auto finish = [&](State state, i64 c, i64 x) {
        finish_window(out, input, window, reducer, state, b, channels.first + c, y, left + x);
      };
      if constexpr (pixels == 1) {
        each_element<T>(channels.size(), [&](i64 c) { finish(own[c], c, 0); });
      } else {
        alignas(64) State by_channel[unit_channels][pixels];
        copy_block([&](i64 c, i64 x) { return &by_channel[c][x]; },
                   transposed(matrix_at(own, pixels, channels.size(), unit_channels)), 0,
                   channels.size(), 0, pixels, pixels);
        for (i64 c = 0; c < channels.size(); ++c)
          each_element<State>(width, [&](i64 x) { finish(by_channel[c][x], c, x); });
      }
    }
  }
}

/// The outputs of a row that `slide_along_rows` makes at once, and the size of its buffer in bytes.
constexpr i64 row_stretch = 128;
constexpr i64 plane_bytes = 40960;

template <class T>
i64 plane_pitch(const Window& window, i64 outputs) {
  // The spare stride is for loads that skip elements.
  return window.reach(ceil_div(outputs, vector_lanes<T>) * vector_lanes<T> + 1);
}

/// Four vectors of outputs, from neighbouring rows. `corner` is the first one's first tap.
template <class T>
void reduce_rows(T* states, const T* corner, i64 pitch, const Window2d& window, const auto& reducer,
                 i64 c) {
  Vector<T> own[4];
#pragma unroll
  for (int r = 0; r < 4; ++r) own[r] = reducer.template start<T>();
  for (i64 i = 0; i < window.y.size; ++i) {
    for (i64 j = 0; j < window.x.size; ++j) {
      const Vector<T> weight = static_cast<T>(weight_of(reducer, c, i, j));
      const T* tap = corner + i * window.y.dilation * pitch + j * window.x.dilation;
#pragma unroll
      for (int r = 0; r < 4; ++r)
        own[r] = reducer.add(own[r], load_every(window.x.stride, tap + r * window.y.stride * pitch),
                             weight);
    }
  }
#pragma unroll
  for (int r = 0; r < 4; ++r) vector_at(states + r * row_stretch) = own[r];
}

/// Copies each channel's inputs to a buffer whose padding holds the reducer's starting value, so
/// that the borders need no case of their own.
void slide_along_rows(auto out, auto input, const Window2d& window, const auto& reducer, i64 b,
                      Span channels, Span rows, Span columns) {
  using T = ValueOf<decltype(input)>;
  constexpr int lanes = vector_lanes<T>;
  alignas(64) T inputs[plane_bytes / sizeof(T)];
  alignas(64) T states[unit_height][row_stretch];
  const i64 pitch = plane_pitch<T>(window.x, columns.size());
  const i64 top = window.y.place(rows.first, 0);
  const i64 left = window.x.place(columns.first, 0);
  const Span down = span_within(top, 1, window.y.reach(rows.size()), input.size(2));
  const Span across = span_within(left, 1, window.x.reach(columns.size()), input.size(3));
  for (i64 i = 0; i < window.y.reach(unit_height) * pitch; i += lanes)
    vector_at(inputs + i) = reducer.template start<T>();
  for (i64 c = channels.first; c < channels.last; ++c) {
    const auto plane = slice(slice(input, b), c);
    for (i64 i = down.first; i < down.last; ++i)
      copy_along<1>(inputs + i * pitch + across.first, plane, top + i, left + across.first,
                    across.size());
    for (i64 i = 0; i < rows.size(); i += 4) {
      for (i64 x = 0; x < columns.size(); x += lanes)
        reduce_rows(&states[i][x], inputs + i * window.y.stride * pitch + x * window.x.stride,
                    pitch, window, reducer, c);
    }
    for (i64 i = 0; i < rows.size(); ++i) {
      each_element<T>(columns.size(), [&](i64 x) {
        finish_window(out, input, window, reducer, states[i][x], b, c, rows.first + i,
                      columns.first + x);
      });
    }
  }
}

/// The unit at (c, y), counted in units. Vectors lie along whichever axis is dense.
template <class Input, class Windows>
void reduce_windows(auto out, Input input, Windows window, auto reducer, i64 b, i64 c, i64 y) {
  using T = ValueOf<Input>;
  const Span channels{c * unit_channels, min((c + 1) * unit_channels, out.size(1))};
  const Span rows{y * unit_height, min((y + 1) * unit_height, out.size(2))};
  if constexpr (is_same<Windows, Window2d> && !Input::is_dense(1)) {
    const i64 pitch = plane_pitch<T>(window.x, min(out.size(3), row_stretch));
    if (window.y.reach(unit_height) <= plane_bytes / i64{sizeof(T)} / pitch) {
      for (i64 x = 0; x < out.size(3); x += row_stretch)
        slide_along_rows(out, input, window, reducer, b, channels, rows,
                         {x, min(x + row_stretch, out.size(3))});
      return;
    }
  } else if (out.size(1) >= vector_lanes<T>) {
    return slide_across_channels(out, input, window, reducer, b, channels, rows);
  }
  for (c = channels.first; c < channels.last; ++c) {
    for (y = rows.first; y < rows.last; ++y) {
      for (i64 x = 0; x < out.size(3); ++x) reduce_window(out, input, window, reducer, b, c, y, x);
    }
  }
}

#endif
