#pragma once

/// The index, or after reporting it the last one, if it is out of range. The size must not be 0.
inline i64 checked(i64 index, i64 size, Status& status) {
  const u64 last = size - 1;
#ifdef KERNARY_CPU
  // A branch that is never taken costs half of what a choice does.
  if (__builtin_expect(static_cast<u64>(index) <= last, 1)) return index;
#endif
  status.fail_if(static_cast<u64>(index) > last);
  return min(static_cast<u64>(index), last);
}

/// The row-major place that a list of index tensors names at point `s`. As in Python, a negative
/// index counts from the end.
i64 place_named(auto indices, IntList sizes, i64 s, Status& status) {
  i64 place = 0;
  indices([&](auto tensor, int dim) {
    const i64 index = tensor(s);
    place =
        place * sizes[dim] + checked(index < 0 ? index + sizes[dim] : index, sizes[dim], status);
  });
  return place;
}
