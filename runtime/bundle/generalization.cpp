#include "runtime/bundle/generalization.h"

#include <algorithm>
#include <map>
#include <set>

#include "cache/base/text.h"
#include "cache/guard/match.h"
#include "cache/guard/notation.h"
#include "compiler/plan/layout.h"
#include "compiler/plan/plan.h"

namespace kernary {
namespace {

using CallGroup = std::vector<const Call*>;
/// One size or stride, in each call of a group.
using Column = std::vector<std::int64_t>;

std::vector<const TensorPattern*> tensors_of(const Call& call) {
  std::vector<const TensorPattern*> tensors;
  for_each_tensor(call.guard(), [&](const std::string&, const TensorPattern& tensor) {
    tensors.push_back(&tensor);
  });
  return tensors;
}

/// Everything about a call but its sizes and strides.
std::string kind_of_call(const Call& call) {
  Guard blank = call.guard();
  for_each_tensor(blank, [](const std::string&, TensorPattern& tensor) {
    std::ranges::fill(tensor.sizes, 1);
    std::ranges::fill(tensor.strides, 1);
  });
  return to_string(blank);
}

/// Each tensor's dimensions in memory order, with what would change its kernel: which are
/// broadcast, and whether the innermost is dense. A size of 0 or 1 hides a dimension's stride.
struct CallLayout {
  std::size_t hidden = 0;  // First, so that the shapes which show the most come first.
  std::vector<std::string> layouts;

  explicit CallLayout(const Call& call) {
    for (const TensorPattern* tensor : tensors_of(call)) {
      const bool empty = std::ranges::count(tensor->sizes, Product(0)) != 0;
      std::string& layout = layouts.emplace_back();
      for (const std::size_t dim : memory_order(tensor->strides)) {
        const std::int64_t stride = tensor->strides[dim].factor();
        if (empty || tensor->sizes[dim] == 1) {
          ++hidden;
        } else {
          layout += fmt::format("{}{}", dim, stride == 0 ? 'b' : stride == 1 ? 'd' : 's');
        }
      }
      for (const Product& size : tensor->sizes) layout += size == 1 ? '1' : 'n';
    }
  }
  bool operator<(const CallLayout& other) const {
    return std::tie(hidden, layouts) < std::tie(other.hidden, other.layouts);
  }
};

/// The tightest guard of a simple form that a group might match.
class Generalizer {
 public:
  /// A size in `lengths` gets a symbol even if it does not vary.
  explicit Generalizer(const CallGroup& group, const std::set<std::int64_t>& lengths = {})
      : guard_(group.front()->guard()) {
    for (const Call* call : group) calls_.push_back(tensors_of(*call));
    std::size_t position = 0;
    for_each_tensor(guard_, [&](const std::string&, TensorPattern& tensor) {
      for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
        tensor.sizes[dim] = size_of(position, dim, lengths);
      }
      ++position;
    });
    position = 0;
    for_each_tensor(guard_, [&](const std::string&, TensorPattern& tensor) {
      if (group.size() > 1 || !symbols_.empty()) choose_strides(position, tensor);
      ++position;
    });
  }

  [[nodiscard]] std::size_t free_strides() const { return wildcards_; }

  /// Adds the other values of each size that was 1 in some call, as a sequence's length is.
  void add_lengths(std::set<std::int64_t>& lengths) const {
    for (const auto& [name, column] : symbols_) {
      if (std::ranges::count(column, 1) == 0) continue;
      for (const std::int64_t size : column) {
        if (size > 1) lengths.insert(size);
      }
    }
  }

  [[nodiscard]] GeneralGuard result() const {
    std::vector<std::string> parts;
    if (calls_.size() > 1) parts.push_back(fmt::format("{} calls", calls_.size()));
    for (const auto& [name, column] : symbols_) {
      const auto [low, high] = std::ranges::minmax(column);
      parts.push_back(fmt::format("{} from {} to {}", name, low, high));
    }
    return {guard_, fmt::format("{}", fmt::join(parts, ", "))};
  }

 private:
  Product size_of(std::size_t position, std::size_t dim, const std::set<std::int64_t>& lengths) {
    Column column;
    for (const auto& tensors : calls_) column.push_back(tensors[position]->sizes[dim].factor());
    const bool varies = std::ranges::count(column, column.front()) != std::ssize(column);
    if (!varies && !lengths.contains(column.front())) return column.front();
    const std::size_t number = symbols_.size();
    const std::string letter(1, static_cast<char>('A' + (number % 26)));
    const auto [known, is_new] =
        names_.try_emplace(column, number < 26 ? letter : letter + std::to_string(number / 26));
    if (is_new) symbols_.emplace(known->second, std::move(column));
    return Product::symbol(known->second);
  }

  /// The whole number that the stride is times `unit` in every call where it counts, if any.
  [[nodiscard]] std::optional<std::int64_t> multiple(std::size_t position, std::size_t dim,
                                                     const Product& unit) const {
    std::optional<std::int64_t> ratio;
    for (std::size_t call = 0; call < calls_.size(); ++call) {
      const TensorPattern& tensor = *calls_[call][position];
      if (tensor.sizes[dim] == 1 || std::ranges::count(tensor.sizes, Product(0)) != 0) continue;
      Symbols values;
      for (const std::string& name : unit.symbols()) values.set(name, symbols_.at(name)[call]);
      const std::int64_t divisor = Expr(unit).evaluate(values);
      const std::int64_t stride = tensor.strides[dim].factor();
      if (stride % divisor != 0 || ratio.value_or(stride / divisor) != stride / divisor) {
        return std::nullopt;
      }
      ratio = stride / divisor;
    }
    return ratio.value_or(1);
  }

  void choose_strides(std::size_t position, TensorPattern& tensor) {
    const std::vector<Product> contiguous = contiguous_strides(tensor.sizes);
    Product finer = 1;  // The elements in the dimensions inside this one.
    for (const std::size_t dim : memory_order(calls_.front()[position]->strides)) {
      std::optional<Product> stride;
      if (multiple(position, dim, contiguous[dim]) == 1) stride = contiguous[dim];
      for (const Product& unit : {Product(1), finer}) {
        const auto ratio = multiple(position, dim, unit);
        if (!stride && ratio) stride = unit * *ratio;
      }
      tensor.strides[dim] = stride ? *stride : Product::symbol(wildcard_name(wildcards_++));
      if (tensor.strides[dim] != 0 && tensor.sizes[dim] != 0) finer = finer * tensor.sizes[dim];
    }
  }

  Guard guard_;
  std::vector<std::vector<const TensorPattern*>> calls_;
  std::map<std::string, Column> symbols_;
  std::map<Column, std::string> names_;  ///< The same, the other way round.
  std::size_t wildcards_ = 0;
};

bool can_serve(const Guard& guard, const CallGroup& group, OpsByName& ops) {
  try {
    const OpDefinition& op = ops[guard.op];
    make_plan(op.overloads()[op.bind(guard).overload], guard);
  } catch (const Error&) {
    return false;
  }
  return std::ranges::all_of(group,
                             [&](const Call* call) { return match(guard, *call).has_value(); });
}

/// Joins the calls to the first group that can take them with no loss of a known stride.
void add_to_groups(const CallGroup& calls, std::vector<CallGroup>& groups, OpsByName& ops) {
  for (CallGroup& group : groups) {
    CallGroup joined = group;
    joined.insert(joined.end(), calls.begin(), calls.end());
    const Generalizer both(joined);
    if (both.free_strides() <=
            std::min(Generalizer(group).free_strides(), Generalizer(calls).free_strides()) &&
        can_serve(both.result().guard, joined, ops)) {
      group = std::move(joined);
      return;
    }
  }
  if (can_serve(Generalizer(calls).result().guard, calls, ops)) {
    groups.push_back(calls);
  } else {
    for (const Call* call : calls) groups.push_back({call});
  }
}

}  // namespace

std::vector<GeneralGuard> generalize_calls(const std::vector<Call>& calls, OpsByName& ops) {
  std::map<std::string, std::map<CallLayout, CallGroup>> kinds;
  for (const Call& call : calls) kinds[kind_of_call(call)][CallLayout(call)].push_back(&call);
  std::vector<CallGroup> all;
  for (const auto& [kind, shapes] : kinds) {
    std::vector<CallGroup> groups;
    for (const auto& [shape, alike] : shapes) add_to_groups(alike, groups, ops);
    all.insert(all.end(), groups.begin(), groups.end());
  }
  // A run makes some calls only once, such as those on its prompt. The others show what varies.
  std::set<std::int64_t> lengths;
  for (const CallGroup& group : all) Generalizer(group).add_lengths(lengths);
  std::vector<GeneralGuard> guards;
  for (const CallGroup& group : all) {
    const bool widens =
        group.size() == 1 && can_serve(Generalizer(group, lengths).result().guard, group, ops);
    guards.push_back((widens ? Generalizer(group, lengths) : Generalizer(group)).result());
  }
  return guards;
}

}  // namespace kernary
