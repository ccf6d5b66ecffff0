// One head of attention, as every backend sees it.
//
// The scores are never stored whole. Keys are taken a block at a time, and each query keeps the
// largest score so far, with sums that are scaled down whenever that grows (an online softmax).
#pragma once

#include "../gemm/product.h"

/// `query`, `key` and `value` are matrices. `output(l, column, result)` stores one element.
template <class Query, class Key, class Value, class Mask, class Output>
struct Head {
  using T = ValueOf<Query>;
  static constexpr bool has_boolean_mask = is_same<ValueOf<Mask>, bool>;
  Query query;
  Key key;
  Value value;
  Optional<Mask> mask;
  bool is_causal;
  T scale;
  Output output;

  /// How many keys the queries up to `l` can see.
  i64 keys_for(i64 l) const { return is_causal ? min(l + 1, key.size(0)) : key.size(0); }

  /// What the mask, which must be there, adds to the score of query `l` and key `s`.
  T bias(i64 l, i64 s) const {
    if constexpr (has_boolean_mask) {
      return mask.value(l, s) ? 0 : lowest<T>;
    } else {
      return mask.value(l, s);
    }
  }
  T score(T dot_product, i64 l, i64 s) const {
    return mask ? dot_product * scale + bias(l, s) : dot_product * scale;
  }
};

/// What is taken from each score before it is raised. It is finite while every key is masked.
template <class T>
T offset_for(T largest) {
  return largest == lowest<T> ? 0 : largest;
}

/// As in PyTorch, a query that sees no key gives 0.
template <class T>
T reciprocal_of_total(T total) {
  return total == 0 ? 0 : 1 / total;
}

/// Gives the head for each (b, h). Each head of `key` and `value` serves a group of queries' heads.
auto heads_of(auto out, auto query, auto key, auto value, auto mask, bool is_causal,
              Optional<f64> scale) {
  return [=](i64 b, i64 h) {
    using T = ValueOf<decltype(query)>;
    const auto of = [&](auto view) {
      return slice(slice(view, b), h * view.size(1) / query.size(1));
    };
    const auto output = [=](i64 l, i64 column, T result) { out(b, h, l, column) = result; };
    const auto own_mask = slice(slice(*mask, b), h);
    const f64 usual_scale = 1 / sqrt(max(query.size(3), i64{1}));
    return Head<decltype(of(query)), decltype(of(key)), decltype(of(value)), decltype(of(*mask)),
                decltype(output)>{
        slice(slice(query, b), h),      of(key), of(value), {mask.present, own_mask}, is_causal,
        T(scale.value_or(usual_scale)), output};
  };
}
