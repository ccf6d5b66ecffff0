#pragma once

/// The index, or after reporting it 0, if it is out of range. The size must not be 0.
inline i64 checked(i64 index, i64 size, Status& status) {
  const bool is_bad = static_cast<u64>(index) >= static_cast<u64>(size);
  status.fail_if(is_bad);
  return is_bad ? 0 : index;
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
