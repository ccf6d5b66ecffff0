#include <kernary/dispatch_keys.h>

#include <algorithm>
#include <ostream>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/types/key_rules.h"
#include "cache/types/key_table.h"

namespace kernary {
namespace {

using key_table::backends;
using key_table::bits;

struct Key {
  std::string name;
  std::uint64_t bits;
};

/// Every key that a tensor can have, lowest priority first.
const std::vector<Key>& runtime_keys() {
  static const Immortal keys([] {
    using key_table::bit_names;
    std::vector<Key> all;
    for (std::size_t i = key_table::backend_count; i < bit_names.size(); ++i) {
      const std::uint64_t functionality = std::uint64_t{1} << i;
      if ((functionality & key_table::per_backend) == 0) {
        all.push_back({std::string(bit_names[i]), functionality});
        continue;
      }
      const std::string prefix(functionality == bits({"Dense"}) ? "" : bit_names[i]);
      for (std::size_t backend = 0; backend < key_table::backend_count; ++backend) {
        all.push_back({prefix + std::string(bit_names[backend]),
                       functionality | (std::uint64_t{1} << backend)});
      }
    }
    return all;
  }());
  return keys.value;
}

std::optional<std::uint64_t> alias_bits(std::string_view name) {
  constexpr auto autograd = backends | bits({"Autograd", "AutogradOther", "AutogradNestedTensor"});
  constexpr auto storage = backends | bits({"Dense", "Quantized", "Sparse", "SparseCsr", "FPGA",
                                            "Vulkan", "Metal", "CustomRNGKeyId", "MkldnnCPU"});
  if (name == "Autograd") return autograd;
  if (name == "CompositeExplicitAutograd") return storage;
  if (name == "CompositeExplicitAutogradNonFunctional") {
    return storage & ~bits({"Sparse", "XLA", "Lazy"});
  }
  if (name == "CompositeImplicitAutograd") return storage | autograd | bits({"NestedTensor"});
  if (name == "CompositeImplicitAutogradNestedTensor") {
    return backends | bits({"NestedTensor", "AutogradNestedTensor"});
  }
  if (name == "FuncTorchBatchedDecomposition") return bits({"FuncTorchBatched"});
  return std::nullopt;
}

std::uint64_t key_bits(std::string_view name) {
  if (name == "ORT") name = "MAIA";
  const auto& keys = runtime_keys();
  if (const auto key = std::ranges::find(keys, name, &Key::name); key != keys.end()) {
    return key->bits;
  }
  if (alias_bits(name)) fail("'{}' is an alias for several dispatch keys; name the keys", name);
  std::vector<std::string_view> names;
  names.reserve(keys.size());
  for (const Key& key : keys) names.emplace_back(key.name);
  fail("unknown dispatch key '{}'{}", name, suggestion(name, names));
}

}  // namespace

DispatchKeySet::DispatchKeySet(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) *this = with(key);
}

DispatchKeySet DispatchKeySet::with(std::string_view key) const {
  const auto alias = alias_bits(key);
  return DispatchKeySet(bits_ | (alias ? *alias : key_bits(key)));
}

bool DispatchKeySet::has(std::string_view key) const {
  const std::uint64_t wanted = key_bits(key);
  return (bits_ & wanted) == wanted;
}

bool DispatchKeySet::empty() const { return *this == DispatchKeySet(); }

std::string_view DispatchKeySet::highest() const { return empty() ? "Undefined" : names().back(); }

std::vector<std::string_view> DispatchKeySet::names() const {
  std::vector<std::string_view> names;
  for (const Key& key : runtime_keys()) {
    if ((bits_ & key.bits) == key.bits) names.emplace_back(key.name);
  }
  return names;
}

bool operator==(DispatchKeySet a, DispatchKeySet b) {
  return normalized(a).bits_ == normalized(b).bits_;
}

std::string to_string(DispatchKeySet keys) {
  return fmt::format("[{}]", fmt::join(keys.names(), ","));
}

std::ostream& operator<<(std::ostream& stream, DispatchKeySet keys) {
  return stream << to_string(keys);
}

DispatchKeySet parse_dispatch_keys(std::string_view text) {
  text = trim(text);
  constexpr std::string_view torch_prefix = "DispatchKeySet(";
  if (text.starts_with(torch_prefix) && text.ends_with(')')) {
    text = text.substr(torch_prefix.size(), text.size() - torch_prefix.size() - 1);
  } else if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
  }
  std::uint64_t all = 0;
  for (const std::string_view name : split(text, ',')) all |= key_bits(name);
  return DispatchKeyBits::to_set(all);
}

}  // namespace kernary
