// Convolution with plain weights.
//
// Each group is a product of its filters, one in each row, and a matrix that has a column for each
// output pixel. That matrix is never stored: a block of it is gathered from the images when it is
// needed. A depthwise convolution has too little to multiply for that, and slides a window instead.
#pragma once

#include "../gemm/gemm.h"
#include "sliding.h"

/// Its columns are in the order channel, tap row, tap column.
template <class Weights>
struct Filters {
  using Value = ValueOf<Weights>;
  Weights weights;
  i64 first;
  i64 count;

  static constexpr bool is_dense(int axis) { return axis == 1; }
  i64 taps() const { return weights.size(2) * weights.size(3); }
  i64 size(int axis) const { return axis == 0 ? count : weights.size(1) * taps(); }
  auto at(i64 m, i64 k) const {
    return weights.at(first + m, k / taps(), k % taps() / weights.size(3), k % weights.size(3));
  }
  Value operator()(i64 m, i64 k) const { return at(m, k); }
};

template <class Images>
struct Patches {
  using Value = ValueOf<Images>;
  Images images;
  Window2d window;
  i64 first_channel;
  i64 channels;
  i64 height;  ///< Of the result.
  i64 width;

  static constexpr bool is_dense(int axis) { return axis == 1; }
  i64 taps() const { return window.y.size * window.x.size; }
  i64 size(int axis) const {
    return axis == 0 ? channels * taps() : images.size(0) * height * width;
  }
  Value operator()(i64 k, i64 n) const {
    const Pixel pixel(n, height, width);
    const i64 y = window.y.place(pixel.y, k % taps() / window.x.size);
    const i64 x = window.x.place(pixel.x, k % window.x.size);
    const bool is_inside = is_within(y, images.size(2)) && is_within(x, images.size(3));
    return is_inside ? images(pixel.b, first_channel + k / taps(), y, x) : Value(0);
  }
};

#ifdef KERNARY_CPU

template <class Weights>
class FilterReader {
  using T = ValueOf<Weights>;

 public:
  FilterReader(const Filters<Weights>& filters, i64 top, i64 start, i64 depth)
      : weights_(filters.weights), row_(filters.first + top), start_(start), depth_(depth) {
    const auto follows_on = [&](int axis, i64 stride, i64 wanted) {
      return weights_.size(axis) == 1 || stride == wanted;
    };
    is_dense_ = follows_on(1, weights_.axes.offset(0, 1, 0, 0), filters.taps()) &&
                follows_on(2, weights_.axes.offset(0, 0, 1, 0), weights_.size(3)) &&
                follows_on(3, weights_.axes.offset(0, 0, 0, 1), 1);
    for (i64 k = 0; !is_dense_ && k < depth; ++k)
      offsets_[k] = filters.at(0, start + k).address - filters.at(0, 0).address;
  }

  const char* next(T* buffer) {
    auto first = weights_.at(row_++, 0, 0, 0);
    if (is_dense_) return read_rows(row_at(first), 0, start_, depth_).next(buffer);
#pragma clang loop vectorize(disable)
    for (i64 k = 0; k < depth_; ++k) buffer[k] = moved(first, offsets_[k]);
    return reinterpret_cast<const char*>(buffer);
  }

  i64 pitch() const { return weights_.at(1, 0, 0, 0).address - weights_.data; }

 private:
  template <class E, detail::Access access>
  auto row_at(detail::Reference<E, access> first) const {
    return detail::view<E, access>(first.address, detail::Repeated{1},
                                   detail::Dense{start_ + depth_});
  }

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

/// Where one tap lies for each pixel of a vector, as offsets from a channel's first element.
template <class Images, class T = ValueOf<Images>>
class TapLanes {
  static constexpr int lanes = vector_lanes<T>;
  using Mask = Lanes<detail::Bits<T>, lanes>;

 public:
  /// `corners` has the place of the first tap for each lane.
  TapLanes(const Images& images, const Pixel* corners, i64 down, i64 across) {
    i64 least = highest<i64>;
    i64 most = lowest<i64>;
#pragma clang loop vectorize(disable) unroll(disable)
    for (int lane = 0; lane < lanes; ++lane) {
      const i64 y = corners[lane].y + down;
      const i64 x = corners[lane].x + across;
      const bool is_inside = is_within(y, images.size(2)) & is_within(x, images.size(3));
      const i64 offset = images.at(corners[lane].b, 0, y, x).address - images.data;
      offsets_[lane] = is_inside ? offset : 0;
      mask_[lane] = is_inside ? ~detail::Bits<T>{0} : 0;
      least = is_inside ? min(least, offset - lane * element_bytes(images)) : least;
      most = is_inside ? max(most, offset - lane * element_bytes(images)) : most;
    }
    start_ = least;
    is_empty_ = least > most;
    // Masked lanes are loaded too, so they must lie between elements of the tensor.
    const i64 last =
        images.at(images.size(0) - 1, 0, images.size(2) - 1, images.size(3) - 1).address -
        images.data;
    is_run_ = least == most && least >= 0 && least + (lanes - 1) * element_bytes(images) <= last;
  }

  Vector<T> load(auto first) const {
    if (is_empty_) return T(0);
    const Vector<T> values =
        is_run_ ? load_lanes<lanes>(moved(first, start_))
                : gather<T>([&](int lane) -> T { return moved(first, offsets_[lane]); });
    return __builtin_bit_cast(Vector<T>,
                              __builtin_bit_cast(Mask, values) & __builtin_bit_cast(Mask, mask_));
  }

 private:
  i64 offsets_[lanes];
  detail::Bits<T> mask_[lanes];
  i64 start_;
  bool is_empty_;
  bool is_run_;
};

template <class Images, class T>
Panels<T> read_panels(const Patches<Images>& patches, PanelBuffer<T>& buffer, i64 start, i64 depth,
                      i64 first, i64 columns) {
  const Window2d& window = patches.window;
  const i64 width = ceil_div(columns, panel_width) * panel_width;
  Pixel corners[block_width<T>];
  Pixel pixel(first, patches.height, patches.width);
  for (i64 j = 0; j < width; ++j) {
    corners[j] = pixel;
    corners[j].y = j < columns ? window.y.place(pixel.y, 0) : patches.images.size(2);
    corners[j].x = window.x.place(pixel.x, 0);
    pixel.advance(patches.height, patches.width);
  }
  for (i64 row = 0; row < min(depth, patches.taps()); ++row) {
    const i64 tap = (start + row) % patches.taps();
    const i64 down = tap / window.x.size * window.y.dilation;
    const i64 across = tap % window.x.size * window.x.dilation;
    const i64 channel = patches.first_channel + (start + row) / patches.taps();
    for (i64 j = 0; j < width; j += vector_lanes<T>) {
      const TapLanes<Images> lanes(patches.images, corners + j, down, across);
      for (i64 k = row, c = channel; k < depth; k += patches.taps(), ++c)
        vector_at(buffer.place(k, j)) = lanes.load(patches.images.at(0, c, 0, 0));
    }
  }
  return buffer;
}

#endif

/// Gives the product for each group.
auto convolutions(auto out, auto input, auto weight, auto bias, Window2d window, i64 groups) {
  return [=](i64 group) {
    const i64 features = weight.size(0) / groups;
    const i64 channels = weight.size(1);
    const auto output = [=](i64 m, i64 first, i64 count, auto sums) {
      const i64 feature = group * features + m;
      Pixel pixel(first, out.size(2), out.size(3));
      for (i64 done = 0; done < count; pixel.advance(out.size(2), out.size(3))) {
        const i64 run = min(out.size(3) - pixel.x, count - done);
        each_element<ValueOf<decltype(input)>>(run, [&](i64 j) {
          out(pixel.b, feature, pixel.y, pixel.x + j) = with_bias(sums(done + j), bias, feature);
        });
        done += run;
        pixel.x += run - 1;
      }
    };
    return product_of(Filters<decltype(weight)>{weight, group * features, features},
                      Patches<decltype(input)>{input, window, group * channels, channels,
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
