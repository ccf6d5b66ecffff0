#include "../gemm/basics.h"

/// Where along an axis of `size` elements the output `o` comes from. Constant padding lies outside.
inline i64 source_of(i64 o, i64 size, i64 before, i64 after, Choice mode) {
  const i64 place = o - before;
  if (mode == "constant" || (before <= 0 && after <= 0)) return place;
  if (mode == "replicate") return clamp(place, i64{0}, size - 1);
  if (mode == "reflect") return size - 1 - abs(size - 1 - abs(place));
  // A negative amount crops the axis before it wraps round.
  const i64 first = max(-before, i64{0});
  const i64 end = size + min(after, i64{0});
  return place < first ? place + end - first : place >= end ? place - end + first : place;
}

void pad_at(auto out, auto input, IntList pad, Choice mode, auto value, i64 b, i64 w, i64 z, i64 y,
            i64 x) {
  bool is_inside = true;
  const auto source = [&](int axis, i64 o) {
    const i64 place = source_of(o, input.size(axis), pad[8 - 2 * axis], pad[9 - 2 * axis], mode);
    is_inside &= static_cast<u64>(place) < static_cast<u64>(input.size(axis));
    return place;
  };
  const auto from = input.at(b, source(1, w), source(2, z), source(3, y), source(4, x));
  using T = ValueOf<decltype(input)>;
  out(b, w, z, y, x) = is_inside ? static_cast<T>(from) : cast<T>(value);
}

#ifdef KERNARY_CPU

/// The unit at (z, y), counted in units of 64 planes and 8 rows. In images z is the channel.
template <class Input>
void pad_unit(auto out, Input input, IntList pad, Choice mode, auto value, i64 b, i64 w, i64 z,
              i64 y) {
  using T = ValueOf<Input>;
  const Span planes{z * 64, min((z + 1) * 64, out.size(2))};
  const Span rows{y * 8, min((y + 1) * 8, out.size(3))};
  const auto is_copied = [&](int axis, i64 first, i64 last) {
    return first >= pad[8 - 2 * axis] && last - pad[8 - 2 * axis] <= input.size(axis);
  };
  const auto copy = [&](i64 k, i64 i, i64 j) {
    out(b, w, k, i, j) = input(b, w - pad[6], k - pad[4], i - pad[2], j - pad[0]);
  };
  const auto set = [&](i64 k, i64 i, i64 j) {
    pad_at(out, input, pad, mode, value, b, w, k, i, j);
  };
  if constexpr (Input::is_dense(2) && decltype(out)::is_dense(2)) {
    for (i64 i = rows.first; i < rows.last; ++i) {
      for (i64 j = 0; j < out.size(4); ++j) {
        if (is_copied(1, w, w + 1) && is_copied(2, planes.first, planes.last) &&
            is_copied(3, i, i + 1) && is_copied(4, j, j + 1)) {
          each_element<T>(planes.size(), [&](i64 k) { copy(planes.first + k, i, j); });
        } else {
          for (i64 k = planes.first; k < planes.last; ++k) set(k, i, j);
        }
      }
    }
  } else {
    const i64 first = clamp(pad[0], i64{0}, out.size(4));
    for (i64 k = planes.first; k < planes.last; ++k) {
      for (i64 i = rows.first; i < rows.last; ++i) {
        const bool has_source =
            is_copied(1, w, w + 1) && is_copied(2, k, k + 1) && is_copied(3, i, i + 1);
        const i64 last = has_source ? clamp(pad[0] + input.size(4), first, out.size(4)) : first;
        for (i64 j = 0; j < first; ++j) set(k, i, j);
        each_element<T>(last - first, [&](i64 j) { copy(k, i, first + j); });
        for (i64 j = last; j < out.size(4); ++j) set(k, i, j);
      }
    }
  }
}

#endif

// There is an overload for each rank, up to the four dimensions that can be padded.
// clang-format off
#pragma kernary general pad(T[*B, W, Z, Y, X] input, int[] pad, str<"constant"> mode = "constant", \
        Scalar? value = none) \
    -> T[*B, W + pad[6] + pad[7], Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) % 2 == 0, "pad must have an even number of integers") \
    check(len(pad) <= 8, "at most the last 4 dimensions can be padded") epilogue \
    cpu(pad_unit(out, input, pad, mode, value.value_or(0), b, w, z, y)) \
        over(b < B, w < W + pad[6] + pad[7], z < ceil_div(Z + pad[4] + pad[5], 64), \
             y < ceil_div(Y + pad[2] + pad[3], 8)) cost(min(Z, 64) * min(Y, 8) * X) \
    cuda(pad_at(out, input, pad, mode, value.value_or(0), b, w, z, y, x)) \
        over(b < B, w < W + pad[6] + pad[7], z < Z + pad[4] + pad[5], y < Y + pad[2] + pad[3], \
             x < X + pad[0] + pad[1])
#pragma kernary general pad(T[B=1, W=1, Z, Y, X] input, int[] pad, str<"constant"> mode = "constant", \
        Scalar? value = none) \
    -> T[B, W, Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 6, "pad has more pairs than input has dimensions") ditto
#pragma kernary general pad(T[B=1, W=1, Z=1, Y, X] input, int[] pad, str<"constant"> mode = "constant", \
        Scalar? value = none) -> T[B, W, Z, Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 4, "pad has more pairs than input has dimensions") ditto
#pragma kernary general pad(T[B=1, W=1, Z=1, Y=1, X] input, int[] pad, str<"constant"> mode = "constant", \
        Scalar? value = none) -> T[B, W, Z, Y, X + pad[0] + pad[1]] \
    check(len(pad) <= 2, "pad has more pairs than input has dimensions") ditto

#pragma kernary general pad(T[*B, W=1, Z, Y, X] input, int[] pad, str<"reflect"> mode, none value = none) \
    -> T[*B, W, Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) % 2 == 0, "pad must have an even number of integers") \
    check(len(pad) <= 6, "in this mode, at most the last 3 dimensions can be padded") \
    check((max(pad[0], pad[1]) <= 0 || max(pad[0], pad[1]) < X) && \
          (max(pad[2], pad[3]) <= 0 || max(pad[2], pad[3]) < Y) && \
          (max(pad[4], pad[5]) <= 0 || max(pad[4], pad[5]) < Z), \
        "reflected padding must be shorter than its dimension") epilogue \
    cpu(pad_unit(out, input, pad, mode, 0, b, 0, z, y)) \
        over(b < B, z < ceil_div(Z + pad[4] + pad[5], 64), y < ceil_div(Y + pad[2] + pad[3], 8)) \
        cost(min(Z, 64) * min(Y, 8) * X) \
    cuda(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
        over(b < B, z < Z + pad[4] + pad[5], y < Y + pad[2] + pad[3], x < X + pad[0] + pad[1])
#pragma kernary general pad(T[B=1, W=1, Z=1, Y, X] input, int[] pad, str<"reflect"> mode, none value = none) \
    -> T[B, W, Z, Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 4, "pad has more pairs than input has dimensions") ditto

#pragma kernary general pad(T[*B, W=1, Z, Y, X] input, int[] pad, str<"replicate"> mode, none value = none) \
    -> T[*B, W, Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) % 2 == 0, "pad must have an even number of integers") \
    check(len(pad) <= 6, "in this mode, at most the last 3 dimensions can be padded") \
    check((max(pad[0], pad[1]) <= 0 || X > 0) && \
          (max(pad[2], pad[3]) <= 0 || Y > 0) && \
          (max(pad[4], pad[5]) <= 0 || Z > 0), \
        "an empty dimension has nothing to replicate") epilogue \
    cpu(pad_unit(out, input, pad, mode, 0, b, 0, z, y)) \
        over(b < B, z < ceil_div(Z + pad[4] + pad[5], 64), y < ceil_div(Y + pad[2] + pad[3], 8)) \
        cost(min(Z, 64) * min(Y, 8) * X) \
    cuda(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
        over(b < B, z < Z + pad[4] + pad[5], y < Y + pad[2] + pad[3], x < X + pad[0] + pad[1])
#pragma kernary general pad(T[B=1, W=1, Z=1, Y, X] input, int[] pad, str<"replicate"> mode, none value = none) \
    -> T[B, W, Z, Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 4, "pad has more pairs than input has dimensions") ditto

#pragma kernary general pad(T[*B, W=1, Z, Y, X] input, int[] pad, str<"circular"> mode, none value = none) \
    -> T[*B, W, Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) % 2 == 0, "pad must have an even number of integers") \
    check(len(pad) <= 6, "in this mode, at most the last 3 dimensions can be padded") \
    check((max(pad[0], pad[1]) <= 0 || max(pad[0], pad[1]) <= X + min(min(pad[0], pad[1]), 0)) && \
          (max(pad[2], pad[3]) <= 0 || max(pad[2], pad[3]) <= Y + min(min(pad[2], pad[3]), 0)) && \
          (max(pad[4], pad[5]) <= 0 || max(pad[4], pad[5]) <= Z + min(min(pad[4], pad[5]), 0)), \
        "circular padding must be no longer than its dimension") epilogue \
    cpu(pad_unit(out, input, pad, mode, 0, b, 0, z, y)) \
        over(b < B, z < ceil_div(Z + pad[4] + pad[5], 64), y < ceil_div(Y + pad[2] + pad[3], 8)) \
        cost(min(Z, 64) * min(Y, 8) * X) \
    cuda(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
        over(b < B, z < Z + pad[4] + pad[5], y < Y + pad[2] + pad[3], x < X + pad[0] + pad[1])
#pragma kernary general pad(T[B=1, W=1, Z=1, Y, X] input, int[] pad, str<"circular"> mode, none value = none) \
    -> T[B, W, Z, Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 4, "pad has more pairs than input has dimensions") ditto
// clang-format on
