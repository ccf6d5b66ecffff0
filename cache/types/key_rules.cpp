#include "cache/types/key_rules.h"

#include "cache/base/text.h"
#include "cache/types/key_table.h"

namespace kernary {
namespace {

using key_table::backends;
using key_table::bits;

/// Under these, the memory is absent, in another format, or not what the sizes describe.
constexpr std::uint64_t opaque = bits({"FPGA",
                                       "Vulkan",
                                       "Metal",
                                       "Quantized",
                                       "CustomRNGKeyId",
                                       "MkldnnCPU",
                                       "Sparse",
                                       "SparseCsr",
                                       "NestedTensor",
                                       "Python",
                                       "Fake",
                                       "Functionalize",
                                       "ZeroTensor",
                                       "AutogradNestedTensor",
                                       "FuncTorchBatched",
                                       "BatchedNestedTensor",
                                       "Batched",
                                       "FuncTorchGradWrapper",
                                       "DeferredInit",
                                       "TESTING_ONLY_GenericWrapper"});

constexpr std::uint64_t dense_on_any_backend = backends | bits({"Dense"});

std::uint64_t dense_key(DeviceType device) {
  return DispatchKeyBits::of(DispatchKeySet::default_for(device)) & dense_on_any_backend;
}

}  // namespace

DispatchKeySet normalized(DispatchKeySet keys) {
  const std::uint64_t all = DispatchKeyBits::of(keys);
  const bool has_products = (all & backends) != 0 && (all & key_table::per_backend) != 0;
  return has_products ? keys : DispatchKeyBits::to_set(all & ~(backends | key_table::per_backend));
}

std::optional<std::string> why_unreadable(DispatchKeySet keys, DeviceType device) {
  const std::uint64_t all = DispatchKeyBits::of(keys);
  if ((all & opaque) != 0) {
    return fmt::format("the dispatch key {} is not supported; pass a dense tensor",
                       DispatchKeyBits::to_set(all & (opaque | backends)).names().front());
  }
  if ((all & dense_on_any_backend) != dense_key(device)) {
    return fmt::format("the dispatch keys {} do not fit the device, whose one backend key is {}",
                       to_string(keys), DispatchKeyBits::to_set(dense_key(device)).highest());
  }
  return std::nullopt;
}

bool holds_plain_values(DispatchKeySet keys, DeviceType device) {
  constexpr std::uint64_t telling = opaque | dense_on_any_backend | bits({"Negative", "Conjugate"});
  return (DispatchKeyBits::of(keys) & telling) == dense_key(device);
}

}  // namespace kernary
