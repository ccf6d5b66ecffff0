// Normalises [batch, channel, position] with statistics that are the same for every position.
#pragma once

#include "../gemm/basics.h"

template <class T>
struct Normalisation {
  T mean;
  T scale;
  T shift;

  T operator()(T value) const { return add_product(shift, value - mean, scale); }
};

template <class T>
Normalisation<T> normalisation(f64 mean, f64 variance, f64 eps, auto weight, auto bias, i64 c) {
  const f64 scale = (weight ? (*weight)(c) : 1) / sqrt(variance + eps);
  // The shift makes up for the rounding of the mean, which a small variance would magnify.
  const f64 lost = isfinite(mean * scale) ? (T(mean) - mean) * scale : 0;
  return {T(mean), T(scale), T((bias ? (*bias)(c) : 0) + lost)};
}

#ifdef KERNARY_CPU

/// The unit at (c, s), counted in units of 64 channels and 1,024 positions. `of_channel(b, c)`
/// gives a `Normalisation`.
template <class Input>
void normalise(auto out, Input input, auto of_channel, i64 b, i64 c, i64 s) {
  using T = ValueOf<Input>;
  const i64 channels = min(input.size(1) - c * 64, i64{64});
  const i64 positions = min(input.size(2) - s * 1024, i64{1024});
  alignas(64) T means[64], scales[64], shifts[64];
  for (i64 i = 0; i < channels; ++i) {
    const Normalisation<T> own = of_channel(b, c * 64 + i);
    means[i] = own.mean;
    scales[i] = own.scale;
    shifts[i] = own.shift;
  }
  const auto set = [&](i64 i, i64 j) {
    out(b, c * 64 + i, s * 1024 + j) =
        Normalisation<T>{means[i], scales[i], shifts[i]}(input(b, c * 64 + i, s * 1024 + j));
  };
  if constexpr (Input::is_dense(1) && decltype(out)::is_dense(1)) {
    for (i64 j = 0; j < positions; ++j) each_element<T>(channels, [&](i64 i) { set(i, j); });
  } else {
    for (i64 i = 0; i < channels; ++i) each_element<T>(positions, [&](i64 j) { set(i, j); });
  }
}

#else

void normalise(auto out, auto input, auto of_channel, i64 b, i64 c, i64 s) {
  out(b, c, s) = of_channel(b, c)(input(b, c, s));
}

#endif
