/// Merges counts, means and sums of squared deviations, so that a large mean costs no precision.
template <class T>
struct Variance {
  using Mean = detail::If<is_complex<T>, c128, f64>;
  struct Moments {
    f64 count;
    Mean mean;
    f64 squares;
  };

  static f64 square(Mean x) {
    if constexpr (is_complex<T>) {
      return x.re * x.re + x.im * x.im;
    } else {
      return x * x;
    }
  }

  Moments identity() const { return {0, Mean(0), 0}; }
  // The difference is NaN for an infinity, as the variance then is.
  Moments map(T self) const { return {1, widened(self), square(widened(self) - widened(self))}; }
  Moments combine(Moments a, Moments b) const {
    const f64 count = a.count + b.count;
    const f64 share = b.count / max(count, 1.0);
    const Mean gap = b.mean - a.mean;
    const f64 weight = a.count * share;
    return {count, a.mean + gap * Mean(share),
            a.squares + b.squares + square(gap * Mean(weight != 0)) * weight};
  }
  static f64 corrected(Moments all, f64 correction) {
    return all.squares / max(all.count - correction, 0.0);
  }

 private:
  static Mean widened(T x) { return cast<Mean>(x); }
};

/// For f32, sums about any one of the elements lose nothing that counts in an f64, and need no
/// division.
template <>
struct Variance<f32> {
  struct Moments {
    f64 count;
    f64 origin;
    f64 gaps;
    f64 squares;
  };

  // Adding -0 changes nothing, so it leaves no code. As a count, it is told by its sign alone.
  Moments identity() const { return {-0.0, 0, -0.0, -0.0}; }
  Moments map(f32 self) const { return {1, self, -0.0, -0.0}; }
  Moments combine(Moments a, Moments b) const {
    const f64 origin = signbit(a.count) ? b.origin : a.origin;
    const f64 gap = b.origin - origin;
    const f64 gaps = b.gaps + b.count * gap;
    return {a.count + b.count, origin, a.gaps + gaps,
            detail::multiply_add(gap, gaps + b.gaps, a.squares + b.squares)};
  }
  static f64 corrected(Moments all, f64 correction) {
    const f64 freedom = all.count > correction ? all.count - correction : 0.0;
    return (all.squares * all.count - all.gaps * all.gaps) / (abs(all.count) * freedom);
  }
};

// clang-format off
#pragma kernary reduction var(Tensor self, int[]? dim = none, *, float? correction = none, \
        bool keepdim = false) -> real dtypes(float, complex) unpromoted(correction)
// clang-format on
template <class T>
struct var : Variance<T> {
  f64 correction;

  template <class Given>
  var(Optional<Given> given) : correction(given ? cast<f64>(*given) : 1) {}
  f64 finish(typename Variance<T>::Moments all, i64) const {
    return this->corrected(all, correction);
  }
};

// clang-format off
#pragma kernary reduction var(Tensor self, bool unbiased) -> real dtypes(float, complex) \
    body(var_unbiased)
#pragma kernary reduction var(Tensor self, int[]? dim = none, bool unbiased, bool keepdim = false) \
    -> real ditto
// clang-format on
template <class T>
struct var_unbiased : var<T> {
  var_unbiased(bool unbiased) : var<T>(Optional<bool>{true, unbiased}) {}
};
