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

// There is an overload for each rank, up to the four dimensions that can be padded.
// clang-format off
#pragma kernary general pad(T[*B, W, Z, Y, X] input, int[] pad, str<"constant"> mode = "constant", \
        Scalar? value = none) \
    -> T[*B, W + pad[6] + pad[7], Z + pad[4] + pad[5], Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) % 2 == 0, "pad must have an even number of integers") \
    check(len(pad) <= 8, "at most the last 4 dimensions can be padded") epilogue \
    body(pad_at(out, input, pad, mode, value.value_or(0), b, w, z, y, x)) \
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
    body(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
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
    body(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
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
    body(pad_at(out, input, pad, mode, 0, b, 0, z, y, x)) \
        over(b < B, z < Z + pad[4] + pad[5], y < Y + pad[2] + pad[3], x < X + pad[0] + pad[1])
#pragma kernary general pad(T[B=1, W=1, Z=1, Y, X] input, int[] pad, str<"circular"> mode, none value = none) \
    -> T[B, W, Z, Y + pad[2] + pad[3], X + pad[0] + pad[1]] \
    check(len(pad) <= 4, "pad has more pairs than input has dimensions") ditto
// clang-format on
