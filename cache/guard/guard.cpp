#include "cache/guard/guard.h"

#include <algorithm>

#include "cache/base/immortal.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

/// The symbols in the sizes of a guard's tensors, or also in their strides: sorted and distinct.
std::vector<std::string_view> symbols_in(const Guard& guard, bool with_strides) {
  std::vector<std::string_view> symbols;
  const auto add = [&](const Product& product) {
    symbols.insert(symbols.end(), product.symbols().begin(), product.symbols().end());
  };
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    std::ranges::for_each(tensor.sizes, add);
    if (with_strides) std::ranges::for_each(tensor.strides, add);
  });
  std::ranges::sort(symbols);
  symbols.erase(std::ranges::unique(symbols).begin(), symbols.end());
  return symbols;
}

bool contains(std::span<const std::string_view> sorted, std::string_view symbol) {
  return std::ranges::binary_search(sorted, symbol);
}

}  // namespace

const Value& Guard::operator[](std::string_view name) const {
  static const Immortal<Value> none;
  const auto found = std::ranges::find(arguments, name, &NamedValue::name);
  return found == arguments.end() ? none.value : found->value;
}

const Constraint* Guard::constraint_on(std::string_view symbol) const {
  const auto found =
      std::ranges::lower_bound(constraints, symbol, std::less(), &Constraint::symbol);
  return found == constraints.end() || found->symbol != symbol ? nullptr : &*found;
}

std::string item_name(std::string_view list, std::size_t item) {
  return fmt::format("{}[{}]", list, item);
}

bool has_symbols(const TensorPattern& tensor) {
  const auto is_number = [](const Product& product) { return product.is_number(); };
  return !std::ranges::all_of(tensor.sizes, is_number) ||
         !std::ranges::all_of(tensor.strides, is_number);
}

bool has_symbols(const Guard& guard) {
  bool found = false;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    found = found || has_symbols(tensor);
  });
  return found;
}

std::vector<std::string_view> symbols_of(const Guard& guard) { return symbols_in(guard, true); }

Looseness looseness(const Guard& guard) {
  std::size_t count = symbols_of(guard).size();
  bool any_device_index = false;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    count += (tensor.keys ? 0 : 1) + (tensor.requires_grad ? 0 : 1);
    any_device_index |= !tensor.device_index;
  });
  for (const NamedValue& argument : guard.arguments) {
    const auto* number = argument.value.as<Number>();
    if (number != nullptr && !number->bits) ++count;
  }
  return {has_symbols(guard), count + (any_device_index ? 1 : 0)};
}

void check_matchable(const Guard& guard) {
  const std::vector<std::string_view> sizes = symbols_in(guard, false);
  for_each_tensor(guard, [&](const std::string& name, const TensorPattern& tensor) {
    for (const Product& stride : tensor.strides) {
      const auto unknowns = std::ranges::count_if(
          stride.symbols(), [&](const std::string& symbol) { return !contains(sizes, symbol); });
      if (unknowns > 1) {
        fail("{}: {}: the stride {} has more than one symbol that is not a size", guard.op, name,
             to_string(stride));
      }
    }
  });
  if (guard.constraints.empty()) return;
  const std::vector<std::string_view> symbols = symbols_of(guard);
  for (const Constraint& constraint : guard.constraints) {
    if (!contains(symbols, constraint.symbol)) {
      fail("{}: 'where' constrains {}, which is in no size or stride{}", guard.op,
           constraint.symbol, suggestion(constraint.symbol, symbols));
    }
    if (!constraint.least_from(contains(sizes, constraint.symbol) ? 0 : Constraint::no_min)) {
      fail("{}: nothing can match this guard: no value of {} has {}", guard.op, constraint.symbol,
           to_string(constraint));
    }
  }
}

namespace {

/// Where an op that takes no tensor is told to make one.
std::optional<Device> named_device(const Guard& guard) {
  std::optional<Device> named;
  for (const NamedValue& argument : guard.arguments) {
    if (const auto* device = argument.value.as<Device>()) named = *device;
  }
  if (named)
    for_each_tensor(guard, [&](const std::string&, const TensorPattern&) { named.reset(); });
  return named;
}

}  // namespace

DeviceType device_type_of(const Guard& guard) {
  if (const auto named = named_device(guard)) return named->type;
  DeviceType type = DeviceType::cpu;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    if (type != DeviceType::cuda && tensor.device_type != DeviceType::cpu) {
      type = tensor.device_type;
    }
  });
  return type;
}

Device device_of(const Guard& call) {
  if (const auto named = named_device(call)) return *named;
  Device device{device_type_of(call), 0};
  for_each_tensor(call, [&](const std::string&, const TensorPattern& tensor) {
    device.index = std::max(device.index, tensor.device_index.value_or(0));
  });
  return device;
}

Call::Call(Guard guard) : guard_(std::move(guard)) {
  for_each_tensor(guard_, [&](const std::string& name, TensorPattern& tensor) {
    if (!tensor.keys || !tensor.requires_grad || has_symbols(tensor)) {
      fail("{}: {}: a call needs concrete metadata; symbols and * belong in guards", guard_.op,
           name);
    }
    tensor.device_index = tensor.device_index.value_or(0);
  });
}

}  // namespace kernary
