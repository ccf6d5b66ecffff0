#include "cache/types/overlap.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "cache/base/text.h"
#include "cache/types/packed_meta.h"

namespace kernary {
namespace {

__extension__ using Wide = __int128;

/// `step` times any whole number from 0 to `limit`.
struct Term {
  std::int64_t step;
  Wide limit;
};

/// Decides whether terms can add up to a target, trying the largest steps first.
class Search {
 public:
  explicit Search(std::vector<Term> terms) {
    std::ranges::sort(terms, std::greater(), &Term::step);
    for (const Term& term : terms) {
      if (term.step == 0) break;
      if (!terms_.empty() && terms_.back().step == term.step) {
        terms_.back().limit += term.limit;
      } else {
        terms_.push_back(term);
      }
    }
  }

  bool reaches(Wide target) { return target >= 0 && reaches(terms_, target); }

 private:
  bool reaches(std::span<const Term> terms, Wide target) {
    if (terms.empty()) return target == 0;
    const auto [step, limit] = terms.front();
    const auto rest = terms.subspan(1);
    Wide most_from_rest = 0;
    std::int64_t divisor = step;
    for (const Term& term : rest) {
      most_from_rest += term.step * term.limit;
      divisor = std::gcd(divisor, term.step);
    }
    if (target % divisor != 0) return false;
    for (Wide count = std::min(limit, target / step);
         count >= 0 && target - (count * step) <= most_from_rest; --count) {
      if (--steps_left_ < 0 || reaches(rest, target - (count * step))) return true;
    }
    return false;
  }

  std::vector<Term> terms_;
  int steps_left_ = 100'000;
};

/// The dimensions that have more than one element, in bytes. The tensor must not be empty.
std::vector<Term> terms_of(const TensorMeta& meta) {
  const auto bytes = static_cast<std::int64_t>(size_of(meta.dtype()));
  std::vector<Term> terms;
  for (std::size_t dim = 0; dim < meta.rank(); ++dim) {
    const std::int64_t size = meta.sizes()[dim];
    if (size > 1) terms.push_back({std::abs(meta.strides()[dim]) * bytes, size - 1});
  }
  return terms;
}

/// Whether each stride steps over all that the later dimensions reach, as nearly all do.
bool is_row_major(const TensorMeta& meta) {
  std::int64_t reach = 0;
  for (std::size_t dim = meta.rank(); dim-- > 0;) {
    if (meta.sizes()[dim] > 1 && meta.strides()[dim] <= reach) return false;
    reach += (meta.sizes()[dim] - 1) * meta.strides()[dim];
  }
  return true;
}

}  // namespace

bool overlaps_itself(const TensorMeta& meta) {
  if (meta.numel() == 0 || is_row_major(meta)) return false;
  std::vector<Term> terms = terms_of(meta);
  std::ranges::sort(terms, {}, &Term::step);
  // Two elements meet if some steps along one dimension equal a move within the finer ones.
  std::vector<Term> finer;
  Wide reach = 0;
  for (const auto [step, limit] : terms) {
    if (step <= reach) {
      std::vector<Term> moves = finer;
      moves.push_back({step, limit - 1});
      if (Search(std::move(moves)).reaches(reach - step)) return true;
    }
    finer.push_back({step, 2 * limit});
    reach += step * limit;
  }
  return false;
}

void refuse_self_overlap(const TensorMeta& meta, std::string_view name) {
  if (!overlaps_itself(meta)) return;
  fail("{} overlaps itself: with the strides [{}], several elements have one address", name,
       fmt::join(meta.strides(), ","));
}

bool overlap(const TensorMeta& a, const TensorMeta& b, std::int64_t distance) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  // Walk up from the first byte of `a` and down from the last byte of `b`, and try to meet.
  std::vector<Term> terms = terms_of(a);
  std::ranges::copy(terms_of(b), std::back_inserter(terms));
  terms.push_back({1, Wide{size_of(a.dtype()) + size_of(b.dtype()) - 2}});
  return Search(std::move(terms))
      .reaches(Wide{distance} + extent_of(b).end - 1 - extent_of(a).begin);
}

bool same_elements(const TensorMeta& a, const TensorMeta& b) {
  if (size_of(a.dtype()) != size_of(b.dtype()) || a.numel() != b.numel()) return false;
  for (std::size_t back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const std::size_t i = a.rank() - back;
    const std::size_t j = b.rank() - back;
    if (a.sizes()[i] != b.sizes()[j]) return false;
    if (a.sizes()[i] != 1 && a.strides()[i] != b.strides()[j]) return false;
  }
  return true;
}

}  // namespace kernary
