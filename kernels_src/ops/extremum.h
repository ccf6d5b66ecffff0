#pragma once

/// The index of the greatest or the least element. A NaN beats any number, and the first wins a
/// tie.
template <class T, bool greatest>
struct Extremum {
  struct Best {
    T value;
    i64 index;
  };

  Best identity() const { return {greatest ? lowest<T> : highest<T>, highest<i64>}; }
  Best map(T self, i64 index) const { return {self, index}; }
  Best combine(Best a, Best b) const {
    const bool is_better =
        (greatest ? a.value < b.value : b.value < a.value) | (isnan(b.value) & !isnan(a.value));
    const bool is_tied = (a.value == b.value) | (isnan(a.value) & isnan(b.value));
    const bool takes_b = is_better | (is_tied & (b.index < a.index));
    return {takes_b ? b.value : a.value, takes_b ? b.index : a.index};
  }
  i64 finish(Best best, i64) const { return best.index; }
};
