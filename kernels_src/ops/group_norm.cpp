#include "channelwise.h"

/// Sums are taken in f64 about the group's first element, so that a large mean costs no precision.
void store_moments(auto moments, i64 b, i64 group, f64 origin, f64 sum, f64 squares, f64 count) {
  moments(b, group, 0) = origin + sum / count;
  moments(b, group, 1) = max(squares / count - (sum / count) * (sum / count), 0.0);
}

#ifdef KERNARY_CPU

template <class Input>
void find_moments(auto moments, Input input, i64 b, i64 group) {
  constexpr i64 width = 64;
  const i64 channels = input.size(1) / moments.size(1);
  const f64 origin = input(b, group * channels, 0);
  alignas(64) f64 sums[width] = {};
  alignas(64) f64 squares[width] = {};
  // A line lies along whichever axis is dense.
  constexpr bool is_across = Input::is_dense(1);
  const i64 length = is_across ? channels : input.size(2);
  const auto add = [&]<int steps>(i64 line, i64 first, i64 count) {
    each_element<f64>(count, [&](i64 i) {
      f64 sum = sums[i];
      f64 square = squares[i];
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        const i64 at = first + step * width + i;
        const i64 c = group * channels + (is_across ? at : line);
        const f64 gap = input(b, c, is_across ? line : at) - origin;
        sum += gap;
        square = add_product(square, gap, gap);
      }
      sums[i] = sum;
      squares[i] = square;
    });
  };
  for (i64 line = 0; line < (is_across ? input.size(2) : channels); ++line) {
    i64 first = 0;
    // Several steps at once save stores, which would else set the pace.
    for (; first + 4 * width <= length; first += 4 * width)
      add.template operator()<4>(line, first, width);
    for (; first < length; first += width)
      add.template operator()<1>(line, first, min(length - first, width));
  }
  for (i64 i = 1; i < width; ++i) {
    sums[0] += sums[i];
    squares[0] += squares[i];
  }
  store_moments(moments, b, group, origin, sums[0], squares[0], channels * input.size(2));
}

#else

/// A thread block of 256 takes one group.
void find_moments(auto moments, auto input) {
  __shared__ f64 sums[256], squares[256];
  const i64 b = blockIdx.x / moments.size(1);
  const i64 group = blockIdx.x % moments.size(1);
  const i64 channels = input.size(1) / moments.size(1);
  const i64 count = channels * input.size(2);
  const f64 origin = input(b, group * channels, 0);
  const int own = threadIdx.x;
  f64 sum = 0;
  f64 square = 0;
  for (i64 i = own; i < count; i += 256) {
    const f64 gap = input(b, group * channels + i / input.size(2), i % input.size(2)) - origin;
    sum += gap;
    square = add_product(square, gap, gap);
  }
  for (int half = 128; half > 0; half /= 2) {
    sums[own] = sum;
    squares[own] = square;
    __syncthreads();
    sum += sums[own ^ half];
    square += squares[own ^ half];
    __syncthreads();
  }
  if (own == 0) store_moments(moments, b, group, origin, sum, square, count);
}

#endif

void group_norm(auto out, auto input, auto moments, auto weight, auto bias, f64 eps, auto... at) {
  const auto of_channel = [&](i64 b, i64 c) {
    const i64 group = c / (input.size(1) / moments.size(1));
    return normalisation<ValueOf<decltype(input)>>(moments(b, group, 0), moments(b, group, 1), eps,
                                                   weight, bias, c);
  };
  normalise(out, input, of_channel, at...);
}

// clang-format off
#pragma kernary general group_norm(T<float>[B, C, *S] input, int num_groups, \
        A<float>[C]? weight = none, A<float>[C]? bias = none, float eps = 1e-05) -> T[B, C, *S] \
    check(num_groups > 0, "num_groups must be positive") \
    check(C % num_groups == 0, "the channels of input must be a multiple of num_groups") \
    scratch(f64[B, num_groups, 2] moments) in_place(input) epilogue \
    cpu(find_moments(moments, input, b, g)) over(b < B, g < num_groups) when(C * S > 0) \
        cost(C / num_groups * S) \
    cpu(group_norm(out, input, moments, weight, bias, eps, b, c, s)) \
        over(b < B, c < ceil_div(C, 64), s < ceil_div(S, 1024)) cost(min(C, 64) * min(S, 1024)) \
    cuda(find_moments(moments, input)) grid(B * num_groups) block(256) when(C * S > 0) \
    cuda(group_norm(out, input, moments, weight, bias, eps, b, c, s)) over(b < B, c < C, s < S)
// clang-format on
