#include "cache/guard.h"

#include <algorithm>

#include "cache/immortal.h"
#include "cache/text.h"

namespace kernary {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

void add_symbols(const std::vector<Product>& products, std::vector<std::string>& symbols) {
  for (const Product& product : products) {
    for (const std::string& symbol : product.symbols()) {
      if (!contains(symbols, symbol)) symbols.push_back(symbol);
    }
  }
}

}  // namespace

const Value& Guard::operator[](std::string_view name) const {
  static const Immortal<Value> none;
  const auto found = std::ranges::find(arguments, name, &NamedValue::name);
  return found == arguments.end() ? none.value : found->value;
}

const Constraint* Guard::constraint_on(std::string_view symbol) const {
  const auto found = std::ranges::find(constraints, symbol, &Constraint::symbol);
  return found == constraints.end() ? nullptr : &*found;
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

std::vector<std::string> symbols_of(const Guard& guard) {
  std::vector<std::string> symbols;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    add_symbols(tensor.sizes, symbols);
    add_symbols(tensor.strides, symbols);
  });
  return symbols;
}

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
  std::vector<std::string> sizes;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    add_symbols(tensor.sizes, sizes);
  });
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
  const std::vector<std::string> symbols = symbols_of(guard);
  for (const Constraint& constraint : guard.constraints) {
    if (!contains(symbols, constraint.symbol)) {
      fail("{}: 'where' constrains {}, which is in no size or stride{}", guard.op,
           constraint.symbol, suggestion(constraint.symbol, {symbols.begin(), symbols.end()}));
    }
    if (!constraint.least_from(contains(sizes, constraint.symbol) ? 0 : Constraint::no_min)) {
      fail("{}: nothing can match this guard: no value of {} has {}", guard.op, constraint.symbol,
           to_string(constraint));
    }
  }
}

DeviceType device_type_of(const Guard& guard) {
  DeviceType type = DeviceType::cpu;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    if (type != DeviceType::cuda && tensor.device_type != DeviceType::cpu) {
      type = tensor.device_type;
    }
  });
  return type;
}

Device device_of(const Guard& call) {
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
