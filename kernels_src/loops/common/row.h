// What the body of a row op is given.
//
// The body is scalar code, and is run once for each element in each pass. Its n-th reduction
// gathers values in pass n, and gives the result from then on. The pass is a constant once
// everything is inlined, so each pass keeps only the arithmetic that it needs.
//
// Wanted by: Row
#pragma once

#include "../../prelude/element.h"

namespace kernary {
namespace detail {

constexpr int most_reductions = 8;

/// Never defined, so that a body does not link unless the compiler can prove that it is sound. The
/// driver knows the name, and says what is wrong.
extern "C" void kernary_unsound_row_body();

/// What long sums are carried in.
template <class T>
using Carried = If<is_same<T, f32>, f64, If<is_same<T, c64>, c128, T>>;

/// The calls that a body makes, in order. They must be the same for every element.
struct Passes {
  int reductions = 0;
  unsigned maxima = 0;  ///< A bit for each reduction.
  unsigned minima = 0;
  unsigned means = 0;
  unsigned onces = 0;
  int keeps = 0;
  int scans = 0;
  int kept_in = 0;  ///< The first pass in which the value can be computed.
  int scanned_in = 0;

  bool operator==(const Passes&) const = default;

  bool stores_kept(int pass) const { return keeps != 0 && pass == kept_in && pass < reductions; }
  bool loads_kept(int pass) const { return keeps != 0 && pass > kept_in; }
  bool is_once(int pass) const { return (onces >> pass & 1) != 0; }
  bool scans_in(int pass) const { return scans != 0 && pass >= scanned_in; }
};

/// One pass's reduction.
template <class T>
struct Fold {
  using State = T;
  bool is_max;
  bool is_min;
  bool is_mean;

  Fold(const Passes& passes, int pass)
      : is_max((passes.maxima >> pass & 1) != 0),
        is_min((passes.minima >> pass & 1) != 0),
        is_mean((passes.means >> pass & 1) != 0) {}

  T identity() const {
    if constexpr (!is_complex<T>) {
      if (is_max) return lowest<T>;
      if (is_min) return highest<T>;
    }
    return T(0);
  }
  T combine(T a, T b) const {
    if constexpr (!is_complex<T>) {
      if (is_max || is_min) return with_nan_of(b, (is_max ? a < b : b < a) ? b : a);
    }
    return a + b;
  }
  T finish(T total, i64 size) const { return is_mean ? total / T(size) : total; }
};

/// One run of the body.
template <class T>
struct RowState {
  int pass;
  i64 size;
  i64 index;
  const T* results;  ///< Of the earlier passes.
  i64 results_step = 1;
  bool has_kept = false;
  /// Whether `once` gets a pass. Along one long row, the compiler hoists its value anyway.
  bool spares_once = false;
  T kept{};
  Carried<T> before{};  ///< The sum of what the elements before this one gave to `cumsum`.
  T addend{};
  T offered{};
  Passes calls{};
};

}  // namespace detail

template <class T>
class Row {
 public:
  explicit Row(detail::RowState<T>& state) : state_(state) {}

  i64 size() const { return state_.size; }
  /// This element's place in the row.
  i64 index() const { return state_.index; }

  // Each reduces a value over the whole row. A NaN wins.
  T sum(T value) const { return reduced(value); }
  T mean(T value) const {
    state_.calls.means |= 1U << state_.calls.reductions;
    return reduced(value);
  }
  T max(T value) const
    requires(!is_complex<T>)
  {
    state_.calls.maxima |= 1U << state_.calls.reductions;
    return reduced(value);
  }
  T min(T value) const
    requires(!is_complex<T>)
  {
    state_.calls.minima |= 1U << state_.calls.reductions;
    return reduced(value);
  }

  /// The sum up to and including this element.
  T cumsum(T value) const {
    ++state_.calls.scans;
    state_.calls.scanned_in = state_.calls.reductions;
    state_.addend = value;
    return detail::cast<T>(state_.before + detail::cast<detail::Carried<T>>(value));
  }

  /// Returns the value, which must be the same along the row, and hints that it is dear.
  T once(T value) const {
    if (!state_.spares_once) return value;
    // Such a pass sees one element, so it cannot be the one that keeps.
    state_.calls.kept_in += state_.calls.kept_in == state_.calls.reductions;
    state_.calls.onces |= 1U << state_.calls.reductions;
    return reduced(value);
  }

  /// Returns the value, and hints that it is dearer to compute in each pass than to store.
  T keep(T value) const {
    ++state_.calls.keeps;
    state_.calls.kept_in = state_.calls.reductions;
    if (!state_.has_kept) state_.kept = value;
    return state_.kept;
  }

 private:
  T reduced(T value) const {
    const int call = state_.calls.reductions++;
    if (call == state_.pass) state_.offered = value;
    return call < state_.pass ? state_.results[call * state_.results_step] : T(1);
  }

  detail::RowState<T>& state_;
};

namespace detail {

/// Only the last pass has all the results, so only its failures count.
template <class T, class Body, class... Values>
auto run_body(RowState<T>& state, const Passes& passes, const Body& body, Values... values) {
  Status ignored;
  Row<T> row(state);
  const bool is_last = state.pass == passes.reductions;
  const auto result = Body{is_last ? body.status : ignored}(row, values...);
  if (is_last && !(state.calls == passes)) kernary_unsound_row_body();
  return result;
}

/// Runs the body for its calls alone. All that it computes is dead code.
template <class T, class Body, class... Values>
Passes find_passes(bool spares_once = false) {
  RowState<T> state{0, 1, 0, nullptr, 1, false, spares_once};
  Status ignored;
  Row<T> row(state);
  Body{ignored}(row, Values(1)...);
  if (state.calls.reductions > most_reductions || state.calls.keeps > 1 || state.calls.scans > 1) {
    kernary_unsound_row_body();
  }
  return state.calls;
}

}  // namespace detail
}  // namespace kernary
