#include "compiler/graph/memory.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace kernary {
namespace {

/// A part of the workspace that blocks use by turns. Sizes are symbolic, so it is never split.
struct Slot {
  std::vector<Expr> sizes;                    ///< It is as large as the largest of these.
  std::map<std::size_t, std::size_t> in_use;  ///< From the first step to the last.

  [[nodiscard]] bool is_free(const Lifetime& block) const {
    const auto next = in_use.upper_bound(block.last);
    return next == in_use.begin() || std::prev(next)->second < block.first;
  }
};

/// Leaves out a size that a multiple of it makes needless, as most are.
Expr largest(const std::vector<Expr>& sizes, SizeTable& table) {
  std::map<std::vector<std::string>, Product> by_symbols;
  for (const Expr& size : sizes) {
    const Product product = table.product(size);
    Product& most = by_symbols.try_emplace(product.symbols(), product).first->second;
    if (product.factor() > most.factor()) most = product;
  }
  constexpr std::int64_t alignment = 64;
  Expr bytes(by_symbols.begin()->second);
  for (const auto& [symbols, size] : by_symbols) bytes = table.simplified(max(bytes, Expr(size)));
  return table.simplified(ceil_divide(bytes, alignment) * alignment);
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> blocks, SizeTable& sizes) {
  // The largest first, each into the last slot that is free, which is the tightest fit.
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<long double> typical;
  typical.reserve(blocks.size());
  for (const Lifetime& block : blocks) typical.push_back(typical_value(block.bytes));
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return typical[i]; });

  std::vector<Slot> slots;
  std::vector<std::size_t> slot_of(blocks.size());
  for (const std::size_t i : order) {
    const auto free = std::find_if(slots.rbegin(), slots.rend(),
                                   [&](const Slot& slot) { return slot.is_free(blocks[i]); });
    slot_of[i] = free != slots.rend() ? slots.rend() - free - 1 : slots.size();
    if (slot_of[i] == slots.size()) slots.emplace_back();
    slots[slot_of[i]].sizes.push_back(blocks[i].bytes);
    slots[slot_of[i]].in_use.emplace(blocks[i].first, blocks[i].last);
  }

  MemoryPlan plan;
  std::vector<Expr> starts;
  for (const Slot& slot : slots) {
    starts.push_back(plan.bytes);
    plan.bytes = sizes.simplified(plan.bytes + largest(slot.sizes, sizes));
  }
  for (const std::size_t slot : slot_of) plan.offsets.push_back(starts[slot]);
  return plan;
}

}  // namespace kernary
