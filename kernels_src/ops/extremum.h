#pragma once

/// The index of the greatest or the least element. A NaN beats any number, and the first wins a
/// tie.
template <class T, bool greatest>
struct Extremum {
  struct Best {
    i64 merit;
    i64 index;
  };

  /// An integer, so that one comparison orders two elements.
  static i64 merit_of(T x) {
    if constexpr (is_floating<T>) {
      using Bits = detail::If<is_same<T, f32>, i32, i64>;
      const Bits magnitude = detail::bit_cast<Bits>(abs(x));
      return isnan(x) ? highest<Bits> : (x < 0) == greatest ? Bits(-magnitude) : magnitude;
    } else {
      const i64 ordered = static_cast<i64>(x) ^ (is_same<T, u64> ? lowest<i64> : 0);
      return greatest ? ordered : ~ordered;
    }
  }

  Best identity() const { return {lowest<i64>, highest<i64>}; }
  Best map(T self, i64 index) const { return {merit_of(self), index}; }
  Best combine(Best a, Best b) const {
    const bool takes_b = (a.merit < b.merit) | ((a.merit == b.merit) & (b.index < a.index));
    return {takes_b ? b.merit : a.merit, takes_b ? b.index : a.index};
  }
  i64 finish(Best best, i64) const { return best.index; }
};
