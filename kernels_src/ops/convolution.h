// Convolution with plain weights.
//
// Each group is a product of its filters, one in each row, and a matrix that has a column for each
// output pixel. That matrix is never stored: a block of it is gathered from the images when it is
// needed. A depthwise convolution has too little to multiply for that, and slides a window instead.
#pragma once

#include "../gemm/gemm.h"
#include "sliding.h"

/// The order of the terms in each sum. It follows the weights' layout, so that those are read in
/// place.
template <bool is_channel_fastest>
struct TermOrder {
  static constexpr bool has_runs_of_channels = is_channel_fastest;
  u64 channels, height, width;

  i64 taps() const { return height * width; }
  i64 count() const { return channels * taps(); }
  Tap operator[](u64 k) const {
    const u64 tap = is_channel_fastest ? k / channels : k % taps();
    return {i64(tap / width), i64(tap % width),
            i64(is_channel_fastest ? k % channels : k / taps())};
  }
  /// To the next term, with no division.
  void advance(Tap& tap) const {
    if (is_channel_fastest) return tap.advance(width, channels);
    if (++tap.x < i64(width)) return;
    tap.x = 0;
    if (++tap.y < i64(height)) return;
    tap.y = 0;
    ++tap.channel;
  }
  /// The inverse of `[]`.
  i64 index_of(i64 channel, i64 y, i64 x) const {
    return is_channel_fastest ? (y * width + x) * channels + channel
                              : (channel * height + y) * width + x;
  }
};

template <class Weights>
struct Filters {
  using Value = ValueOf<Weights>;
  Weights weights;
  TermOrder<Weights::is_dense(1)> terms;
  i64 first;
  i64 count;

  static constexpr bool is_dense(int axis) { return axis == 1; }
  i64 size(int axis) const { return axis == 0 ? count : terms.count(); }
  auto at(i64 m, i64 k) const {
    const Tap tap = terms[k];
    return weights.at(first + m, tap.channel, tap.y, tap.x);
  }
  Value operator()(i64 m, i64 k) const { return at(m, k); }
};

template <class Images, class Order>
struct Patches {
  using Value = ValueOf<Images>;
  Images images;
  Order terms;
  Window2d window;
  i64 first_channel;
  i64 height;  ///< Of the result.
  i64 width;

  static constexpr bool is_dense(int axis) { return axis == 1; }
  i64 size(int axis) const { return axis == 0 ? terms.count() : images.size(0) * height * width; }
  Value operator()(i64 k, i64 n) const {
    return padded_element(images, window, Pixel(n, height, width), terms[k], first_channel);
  }
};

#ifdef KERNARY_CPU

template <class Weights>
class FilterReader {
  using T = ValueOf<Weights>;

 public:
  FilterReader(const Filters<Weights>& filters, i64 top, i64 start, i64 depth)
      : weights_(filters.weights), row_(filters.first + top), start_(start), depth_(depth) {
    const auto follows_on = [&](int axis, i64 c, i64 y, i64 x) {
      return weights_.size(axis) == 1 ||
             weights_.axes.offset(0, c, y, x) == filters.terms.index_of(c, y, x);
    };
    is_dense_ = follows_on(1, 1, 0, 0) && follows_on(2, 0, 1, 0) && follows_on(3, 0, 0, 1);
#pragma clang loop vectorize(disable)
    for (i64 k = 0; !is_dense_ && k < block_depth; ++k)
      offsets_[k] = k < depth ? filters.at(0, start + k).address - filters.at(0, 0).address : 0;
  }

  const char* next(T* buffer) {
    auto first = weights_.at(row_++, 0, 0, 0);
    if (is_dense_) return read_rows(row_at(first, start_ + depth_), 0, start_, depth_).next(buffer);
    for (i64 k = 0; k < depth_; k += vector_lanes<T>)
      vector_at(buffer + k) = gather<T>([&](int i) -> T { return moved(first, offsets_[k + i]); });
    return reinterpret_cast<const char*>(buffer);
  }

  i64 pitch() const { return weights_.at(1, 0, 0, 0).address - weights_.data; }

 private:
  Weights weights_;
  i64 row_;
  i64 start_;
  i64 depth_;
  bool is_dense_;
  i64 offsets_[block_depth];
};

template <class Weights>
FilterReader<Weights> read_rows(const Filters<Weights>& filters, i64 top, i64 start, i64 depth) {
  return {filters, top, start, depth};
}

/// Where in a window each term of a block lies.
struct BlockTaps {
  i64 downs[block_depth];
  i64 acrosses[block_depth];
  i64 offsets[block_depth];  ///< In bytes, from the window's corner in channel 0.

  BlockTaps(const auto& patches, i64 start, i64 depth) {
    Tap tap = depth > 0 ? patches.terms[start] : Tap();
#pragma clang loop vectorize(disable) unroll(disable)
    for (i64 k = 0; k < depth; ++k, patches.terms.advance(tap)) {
      downs[k] = tap.y * patches.window.y.dilation;
      acrosses[k] = tap.x * patches.window.x.dilation;
      offsets[k] =
          patches.images.at(0, patches.first_channel + tap.channel, downs[k], acrosses[k]).address -
          patches.images.data;
    }
  }
};

/// The first tap of each lane's window. Arrays keep an object out of registers, so these are apart
/// from `PatchLanes`.
template <int lanes>
struct Corners {
  i64 ys[lanes];
  i64 xs[lanes];
  i64 offsets[lanes];  ///< In bytes, from a channel's first element.
};

/// The windows of one vector's worth of pixels.
template <class Images, class T = ValueOf<Images>>
class PatchLanes {
  static constexpr int lanes = vector_lanes<T>;
  using Bits = detail::Bits<T>;
  using Mask = Lanes<Bits, lanes>;

 public:
  /// Takes `count` pixels from `first` on. Spare lanes repeat the last.
  PatchLanes(const auto& patches, Corners<lanes>& corners, i64 first, i64 count)
      : images_(patches.images), window_(patches.window), corners_(corners) {
    Pixel pixel(first, patches.height, patches.width);
    if (pixel.x + lanes <= patches.width) {
      detail::in_lanes<vector_lanes<i64>>(
          lanes, [&](i64 lane) { set(lane, pixel.b, pixel.y, pixel.x + lane); });
      is_regular_ = images_.axes.offset(0, 0, 0, 1) == 1;
      return;
    }
#pragma clang loop vectorize(disable) unroll(disable)
    for (int lane = 0; lane < lanes; ++lane) {
      set(lane, pixel.b, pixel.y, pixel.x);
      const i64 regular = corners_.offsets[0] + lane * window_.x.stride * element_bytes(images_);
      is_regular_ &= lane >= count || corners_.offsets[lane] == regular;
      if (lane + 1 < count) pixel.advance(patches.height, patches.width);
    }
  }

  /// Stores the values of each of a block's terms at `place(k)`. It reads along the images' rows.
  void copy_terms(auto place, const BlockTaps& taps, i64 depth) const {
    const i64 stride = window_.x.stride;
    // Masked lanes are loaded too, so they must lie between elements of the tensor.
    const auto last = images_.at(images_.size(0) - 1, images_.size(1) - 1, images_.size(2) - 1,
                                 images_.size(3) - 1);
    const i64 room = last.address - images_.data - (lanes * stride - 2) * element_bytes(images_);
    const i64 extent =
        max(images_.size(2) + window_.y.reach(1), images_.size(3) + window_.x.reach(1));
    const bool fits_lanes = max(extent, max(window_.y.padding, window_.x.padding)) < i64{1} << 30;
    const i64 starts = is_regular_ && stride <= 2 && fits_lanes ? max(room, i64{0}) : 0;
    const Mask ys = narrowed(corners_.ys);
    const Mask xs = narrowed(corners_.xs);
    for (i64 k = 0; k < depth; ++k) {
      const i64 start = corners_.offsets[0] + taps.offsets[k];
      if (is_within(start, starts)) [[likely]] {
        const auto first = moved(images_.at(0, 0, 0, 0), start);
        const Vector<T> values =
            stride == 1 ? load_lanes<lanes>(first) : load_lanes<2 * lanes>(first).even;
        const auto is_inside = (ys + Bits(taps.downs[k]) < Bits(images_.size(2))) &
                               (xs + Bits(taps.acrosses[k]) < Bits(images_.size(3)));
        vector_at(place(k)) = is_inside ? values : Vector<T>(0);
        continue;
      }
      const Taken taken = taken_at(taps.downs[k], taps.acrosses[k], taps.offsets[k]);
      vector_at(place(k)) = taken.masked(gather<T>(
          [&](int lane) -> T { return moved(images_.at(0, 0, 0, 0), taken.offsets[lane]); }));
    }
  }

  /// Stores the values at (down, across) in the windows, for `count` channels from `channel` on.
  /// It reads along the channels, which must be dense.
  void copy_channels(auto place, i64 down, i64 across, i64 channel, i64 count) const {
    const Taken taken =
        taken_at(down, across, images_.at(0, 0, down, across).address - images_.data);
    const auto at = [&](i64 i, int lane) {
      return moved(images_.at(0, channel + i, 0, 0), taken.offsets[lane]);
    };
    i64 i = 0;
    for (; i + lanes <= count; i += lanes) {
      Vector<T> square[lanes];
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) square[lane] = load_lanes<lanes>(at(i, lane));
      Shuffles<T>::transpose_whole(square);
#pragma unroll
      for (int row = 0; row < lanes; ++row) vector_at(place(i + row)) = taken.masked(square[row]);
    }
    for (; i < count; ++i)
      vector_at(place(i)) = taken.masked(gather<T>([&](int lane) -> T { return at(i, lane); }));
  }

 private:
  /// Where each lane reads one tap. Those in the padding read the tensor's first element.
  struct Taken {
    i64 offsets[lanes];
    Mask kept;

    Vector<T> masked(Vector<T> values) const {
      return __builtin_bit_cast(Vector<T>, __builtin_bit_cast(Mask, values) & kept);
    }
  };

  void set(i64 lane, i64 b, i64 y, i64 x) {
    const i64 top = window_.y.place(y, 0);
    const i64 left = window_.x.place(x, 0);
    corners_.ys[lane] = top;
    corners_.xs[lane] = left;
    corners_.offsets[lane] = images_.axes.offset(b, 0, top, left) * element_bytes(images_);
  }

  static Mask narrowed(const i64 (&places)[lanes]) {
    return __builtin_convertvector(__builtin_bit_cast(Lanes<i64, lanes>, places), Mask);
  }

  Taken taken_at(i64 down, i64 across, i64 shift) const {
    Taken taken;
    alignas(64) Bits kept[lanes];
    detail::in_lanes<vector_lanes<i64>>(lanes, [&](i64 lane) {
      const bool is_inside = is_within(corners_.ys[lane] + down, images_.size(2)) &
                             is_within(corners_.xs[lane] + across, images_.size(3));
      taken.offsets[lane] = is_inside ? corners_.offsets[lane] + shift : 0;
      kept[lane] = is_inside ? ~Bits{0} : 0;
    });
    taken.kept = __builtin_bit_cast(Mask, kept);
    return taken;
  }

  const Images& images_;
  const Window2d& window_;
  Corners<lanes>& corners_;
  bool is_regular_ = true;  ///< Whether each window is one stride on in memory from the one before.
};

template <class Images, class Order, class T>
Panels<T> read_panels(const Patches<Images, Order>& patches, PanelBuffer<T>& buffer, i64 start,
                      i64 depth, i64 first, i64 columns) {
  const auto each_vector = [&](auto copy) {
    for (i64 j = 0; j < ceil_div(columns, panel_width) * panel_width; j += vector_lanes<T>) {
      const i64 from = min(j, columns - 1);
      Corners<vector_lanes<T>> corners;
      copy(PatchLanes<Images>(patches, corners, first + from, columns - from), j);
    }
  };
  if constexpr (Images::is_dense(1)) {
    const Order& terms = patches.terms;
    // The rows of one tap are copied together. They are neighbours, or else a window apart.
    const i64 apart = Order::has_runs_of_channels ? 1 : terms.taps();
    const i64 end = Order::has_runs_of_channels ? depth : min(depth, apart);
    each_vector([&](const auto& lanes, i64 j) {
      for (i64 row = 0; row < end;) {
        const Tap tap = terms[start + row];
        const i64 count = min(ceil_div(depth - row, apart), i64(terms.channels) - tap.channel);
        lanes.copy_channels([&](i64 i) { return buffer.place(row + i * apart, j); },
                            tap.y * patches.window.y.dilation, tap.x * patches.window.x.dilation,
                            patches.first_channel + tap.channel, count);
        row += Order::has_runs_of_channels ? count : 1;
      }
    });
  } else {
    const BlockTaps taps(patches, start, depth);
    each_vector([&](const auto& lanes, i64 j) {
      lanes.copy_terms([&](i64 k) { return buffer.place(k, j); }, taps, depth);
    });
  }
  return buffer;
}

#endif

/// Gives the product for each group.
auto convolutions(auto out, auto input, auto weight, auto bias, Window2d window, i64 groups) {
  return [=](i64 group) {
    const i64 features = weight.size(0) / groups;
    const auto output = [=](Span rows, Span columns, auto sums) {
      Pixel pixel(columns.first, out.size(2), out.size(3));
      for (i64 done = 0; done < columns.size(); pixel.advance(out.size(2), out.size(3))) {
        const i64 run = min(out.size(3) - pixel.x, columns.size() - done);
        for (i64 i = 0; i < rows.size(); ++i) {
          const i64 feature = group * features + rows.first + i;
          each_element<ValueOf<decltype(input)>>(run, [&](i64 j) {
            out(pixel.b, feature, pixel.y, pixel.x + j) =
                with_bias(sums(i, done + j), bias, feature);
          });
        }
        done += run;
        pixel.x += run - 1;
      }
    };
    using Order = TermOrder<decltype(weight)::is_dense(1)>;
    const Order terms{u64(weight.size(1)), u64(weight.size(2)), u64(weight.size(3))};
    return product_of(Filters<decltype(weight)>{weight, terms, group * features, features},
                      Patches<decltype(input), Order>{input, terms, window, group * weight.size(1),
                                                      out.size(2), out.size(3)},
                      output);
  };
}

template <class Weights, class Bias>
struct WeightedSum {
  Weights weights;
  Bias bias;

  template <class T>
  T start() const {
    return 0;
  }
  template <class T>
  T add(T sum, T value, T weight) const {
#ifdef KERNARY_CPU
    if constexpr (!is_floating<T>) return add_products<ValueOf<Weights>>(sum, value, weight);
#endif
    return add_product(sum, value, weight);
  }
  auto finish(auto sum, const auto& place) const { return with_bias(sum, bias, place.c); }
};

/// `at` is a unit on a CPU, and one output on a GPU.
template <class Weights, class Bias>
void convolve_depthwise(auto out, auto input, Weights weight, Bias bias, Window2d window,
                        auto... at) {
#ifdef KERNARY_CPU
  reduce_windows(out, input, window, WeightedSum<Weights, Bias>{weight, bias}, at...);
#else
  reduce_window(out, input, window, WeightedSum<Weights, Bias>{weight, bias}, at...);
#endif
}
