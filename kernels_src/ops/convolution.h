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
  /// The inverse of that.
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

/// The windows of one vector's worth of pixels.
template <class Images, class T = ValueOf<Images>>
class PatchLanes {
  static constexpr int lanes = vector_lanes<T>;
  using Mask = Lanes<detail::Bits<T>, lanes>;

 public:
  /// Takes `count` pixels from `first` on. Spare lanes repeat the last.
  PatchLanes(const auto& patches, i64 first, i64 count) : images_(patches.images) {
    Pixel pixel(first, patches.height, patches.width);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int lane = 0; lane < lanes; ++lane) {
      ys_[lane] = patches.window.y.place(pixel.y, 0);
      xs_[lane] = patches.window.x.place(pixel.x, 0);
      offsets_[lane] = images_.at(pixel.b, 0, ys_[lane], xs_[lane]).address - images_.data;
      const i64 regular = offsets_[0] + lane * patches.window.x.stride * element_bytes(images_);
      is_regular_ &= lane >= count || offsets_[lane] == regular;
      if (lane + 1 < count) pixel.advance(patches.height, patches.width);
    }
  }

  /// Stores the values at (down, across) in the windows, for `count` channels from `channel` on.
  void copy(auto place, i64 stride, i64 down, i64 across, i64 channel, i64 count) const {
    const i64 shift = images_.at(0, 0, down, across).address - images_.data;
    alignas(64) detail::Bits<T> mask[lanes];
    i64 offsets[lanes];
    detail::in_lanes<vector_lanes<i64>>(lanes, [&](i64 lane) {
      const bool is_inside = is_within(ys_[lane] + down, images_.size(2)) &
                             is_within(xs_[lane] + across, images_.size(3));
      offsets[lane] = is_inside ? offsets_[lane] + shift : 0;
      mask[lane] = is_inside ? ~detail::Bits<T>{0} : 0;
    });
    const Mask kept = __builtin_bit_cast(Mask, mask);
    const auto store = [&](i64 i, Vector<T> values) {
      vector_at(place(i)) = __builtin_bit_cast(Vector<T>, __builtin_bit_cast(Mask, values) & kept);
    };
    const auto first_of = [&](i64 i) { return images_.at(0, channel + i, 0, 0); };
    i64 i = 0;
    if constexpr (Images::is_dense(1)) {
      constexpr int side = Shuffles<T>::side;
      for (; i + side <= count; i += side) {
        Vector<T> square[side];
#pragma unroll
        for (int row = 0; row < side; ++row) {
          square[row] = Shuffles<T>::joined([&](int part) {
            return load_lanes<side>(moved(first_of(i), offsets[part * side + row]));
          });
        }
        Shuffles<T>::transpose(square);
#pragma unroll
        for (int row = 0; row < side; ++row) store(i + row, square[row]);
      }
    } else if (const i64 start = offsets_[0] + shift; can_load(start, stride)) {
      for (; i < count && stride == 1; ++i) store(i, load_lanes<lanes>(moved(first_of(i), start)));
      for (; i < count && stride == 2; ++i)
        store(i, load_lanes<2 * lanes>(moved(first_of(i), start)).even);
    }
    for (; i < count; ++i)
      store(i, gather<T>([&](int lane) -> T { return moved(first_of(i), offsets[lane]); }));
  }

 private:
  /// Masked lanes are loaded too, so they must lie between elements of the tensor.
  bool can_load(i64 start, i64 stride) const {
    const char* last =
        images_.at(images_.size(0) - 1, 0, images_.size(2) - 1, images_.size(3) - 1).address;
    return is_regular_ && start >= 0 &&
           start + (lanes * stride - 1) * element_bytes(images_) <= last - images_.data;
  }

  Images images_;
  i64 ys_[lanes];  ///< Of each window's first tap.
  i64 xs_[lanes];
  i64 offsets_[lanes];      ///< In bytes, from a channel's first element.
  bool is_regular_ = true;  ///< Whether each window is one stride on in memory from the one before.
};

template <class Images, class Order, class T>
Panels<T> read_panels(const Patches<Images, Order>& patches, PanelBuffer<T>& buffer, i64 start,
                      i64 depth, i64 first, i64 columns) {
  const Window2d& window = patches.window;
  const Order& terms = patches.terms;
  // The rows of one tap are copied together. They are neighbours, or else a window apart.
  const i64 apart = Order::has_runs_of_channels ? 1 : terms.taps();
  const i64 end = Order::has_runs_of_channels ? depth : min(depth, apart);
  for (i64 j = 0; j < ceil_div(columns, panel_width) * panel_width; j += vector_lanes<T>) {
    const i64 from = min(j, columns - 1);
    const PatchLanes<Images> lanes(patches, first + from, columns - from);
    for (i64 row = 0; row < end;) {
      const Tap tap = terms[start + row];
      const i64 count = min(ceil_div(depth - row, apart), i64(terms.channels) - tap.channel);
      lanes.copy([&](i64 i) { return buffer.place(row + i * apart, j); }, window.x.stride,
                 tap.y * window.y.dilation, tap.x * window.x.dilation,
                 patches.first_channel + tap.channel, count);
      row += Order::has_runs_of_channels ? count : 1;
    }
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
