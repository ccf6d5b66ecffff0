// Resizes images. Along each axis an output is a weighted sum of 1, 2 or 4 inputs. Their places are
// computed in the precision that PyTorch uses, so that both round to the same neighbours.

#include "../gemm/basics.h"

template <class T, int count>
struct Samples {
  i64 places[count];
  T weights[count];
};

struct Resizing {
  Choice mode;
  bool aligns_corners;
  Optional<f64> scale_y;
  Optional<f64> scale_x;
};

constexpr int samples_in(Choice mode) {
  return mode == "bicubic" ? 4 : mode == "linear" || mode == "bilinear" ? 2 : 1;
}

template <class T, int count>
Samples<T, count> samples_of(const Resizing& how, Optional<f64> scale, i64 o, i64 from, i64 to) {
  using Real = detail::If<count == 1, f32, T>;
  const Real step = how.aligns_corners    ? (to > 1 ? Real(from - 1) / Real(to - 1) : 0)
                    : scale && *scale > 0 ? Real(1 / *scale)
                                          : Real(from) / Real(to);
  const auto within = [&](Real place) { return min(cast<i64>(max(place, Real(0))), from - 1); };
  if constexpr (count == 1) {
    const f32 centre = how.mode == "nearest" ? 0 : 0.5F;
    return {{max(within((Real(o) + centre) * step), i64{0})}, {1}};
  } else {
    T place = how.aligns_corners ? step * T(o) : step * (T(o) + T(0.5)) - T(0.5);
    if (count == 2) place = max(place, T(0));
    const T below = min(floor(place), T(from - 1));
    const T t = min(place - below, T(1));
    if constexpr (count == 2) {
      return {{within(below), within(below + 1)}, {1 - t, t}};
    } else {
      // Keys' cubic convolution.
      constexpr T a = -0.75;
      const auto near = [&](T x) { return ((a + 2) * x - (a + 3)) * x * x + 1; };
      const auto far = [&](T x) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; };
      return {{within(below - 1), within(below), within(below + 1), within(below + 2)},
              {far(t + 1), near(t), near(1 - t), far(2 - t)}};
    }
  }
}

template <class T, int count>
T blend(const Samples<T, count>& samples, auto value) {
  if constexpr (count == 1) return value(samples.places[0]);
  T sum = samples.weights[0] * value(samples.places[0]);
#pragma unroll
  for (int i = 1; i < count; ++i)
    sum = add_product<T>(sum, samples.weights[i], value(samples.places[i]));
  return sum;
}

/// A block of outputs from (c, y, x) on. It is one output on a GPU.
template <int count, int count_y, class Input>
void resize(auto out, Input input, Resizing how, i64 b, i64 c, i64 y, i64 x) {
  using T = ValueOf<Input>;
#ifdef KERNARY_CPU
  constexpr i64 most[] = {64, 8, 256};
#else
  constexpr i64 most[] = {1, 1, 1};
#endif
  const i64 channels = most[0] == 1 ? 1 : min(out.size(1) - c, most[0]);
  const i64 height = most[1] == 1 ? 1 : min(out.size(2) - y, most[1]);
  const i64 width = most[2] == 1 ? 1 : min(out.size(3) - x, most[2]);
  Samples<T, count_y> down[most[1]];
  Samples<T, count> across[most[2]];
  for (i64 i = 0; i < height; ++i)
    down[i] = samples_of<T, count_y>(how, how.scale_y, y + i, input.size(2), out.size(2));
  for (i64 j = 0; j < width; ++j)
    across[j] = samples_of<T, count>(how, how.scale_x, x + j, input.size(3), out.size(3));
  const auto set = [&](i64 k, i64 i, i64 j) {
    out(b, c + k, y + i, x + j) = blend(down[i], [&](i64 row) {
      return blend(across[j], [&](i64 column) { return input(b, c + k, row, column); });
    });
  };
  if constexpr (Input::is_dense(1) && decltype(out)::is_dense(1)) {
    for (i64 i = 0; i < height; ++i) {
      for (i64 j = 0; j < width; ++j) each_element<T>(channels, [&](i64 k) { set(k, i, j); });
    }
  } else {
    for (i64 k = 0; k < channels; ++k) {
      for (i64 i = 0; i < height; ++i) each_element<T>(width, [&](i64 j) { set(k, i, j); });
    }
  }
}

// scale_factor is whole, because it sets the size of the result. For any other, give `size`, and
// the factors as scales_h and scales_w.
// clang-format off
#pragma kernary general interpolate(T<float>[B, C, H, W] input, int[2]? size = none, \
        int[2]? scale_factor = none, \
        str<"nearest"|"nearest-exact"|"bilinear"|"bicubic"> mode = "nearest", \
        bool? align_corners = none, bool? recompute_scale_factor = none, bool antialias = false, *, \
        float? scales_h = none, float? scales_w = none) \
    -> T[B, C, OH := size[0] + H * scale_factor[0], OW := size[1] + W * scale_factor[1]] \
    check((len(size) == 0) != (len(scale_factor) == 0), "give either size or scale_factor") \
    check(!antialias, "antialias is not supported") \
    check(H > 0 && W > 0 && OH > 0 && OW > 0, "the images of input and of the result must not be empty") \
    epilogue \
    cpu(resize<samples_in(mode), samples_in(mode)>(out, input, \
            Resizing{mode, samples_in(mode) > 1 && align_corners.value_or(false), scales_h, scales_w}, \
            b, c * 64, y * 8, x * 256)) \
        over(b < B, c < ceil_div(C, 64), y < ceil_div(OH, 8), x < ceil_div(OW, 256)) \
        cost(min(C, 64) * min(OH, 8) * min(OW, 256)) \
    cuda(resize<samples_in(mode), samples_in(mode)>(out, input, \
            Resizing{mode, samples_in(mode) > 1 && align_corners.value_or(false), scales_h, scales_w}, \
            b, c, y, x)) \
        over(b < B, c < C, y < OH, x < OW) cost(16)
#pragma kernary general interpolate(T<float>[B, C, H=1, W] input, int[1]? size = none, \
        int[1]? scale_factor = none, str<"nearest"|"nearest-exact"|"linear"> mode = "nearest", \
        bool? align_corners = none, bool? recompute_scale_factor = none, bool antialias = false, *, \
        float? scales_w = none) -> T[B, C, H, OW := size[0] + W * scale_factor[0]] \
    check((len(size) == 0) != (len(scale_factor) == 0), "give either size or scale_factor") \
    check(!antialias, "antialias is not supported") \
    check(W > 0 && OW > 0, "the last size of input and of the result must not be 0") epilogue \
    cpu(resize<samples_in(mode), 1>(out, input, \
            Resizing{mode, samples_in(mode) > 1 && align_corners.value_or(false), {}, scales_w}, \
            b, c * 64, 0, x * 256)) \
        over(b < B, c < ceil_div(C, 64), x < ceil_div(OW, 256)) cost(min(C, 64) * min(OW, 256)) \
    cuda(resize<samples_in(mode), 1>(out, input, \
            Resizing{mode, samples_in(mode) > 1 && align_corners.value_or(false), {}, scales_w}, \
            b, c, 0, x)) \
        over(b < B, c < C, x < OW)
// clang-format on
