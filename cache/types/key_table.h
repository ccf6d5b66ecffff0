#pragma once

#include <kernary/dispatch_keys.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace kernary {

/// Gives this folder the bits of a set. They are never stored or shown.
class DispatchKeyBits {
 public:
  static constexpr std::uint64_t of(DispatchKeySet keys) { return keys.bits_; }
  static constexpr DispatchKeySet to_set(std::uint64_t bits) { return DispatchKeySet(bits); }
};

namespace key_table {

/// A bit each, lowest priority first, as c10 orders them.
inline constexpr auto bit_names = std::to_array<std::string_view>(
    {// Backends.
     "CPU", "CUDA", "HIP", "XLA", "MPS", "IPU", "XPU", "HPU", "VE", "Lazy", "MTIA", "MAIA",
     "PrivateUse1", "PrivateUse2", "PrivateUse3", "Meta",
     // Functionalities.
     "Dense", "FPGA", "Vulkan", "Metal", "Quantized", "CustomRNGKeyId", "MkldnnCPU", "Sparse",
     "SparseCsr", "NestedTensor", "BackendSelect", "Python", "Fake",
     "FuncTorchDynamicLayerBackMode", "Functionalize", "Named", "Conjugate", "Negative",
     "ZeroTensor", "ADInplaceOrView", "AutogradOther", "Autograd", "AutogradNestedTensor", "Tracer",
     "AutocastCPU", "AutocastMTIA", "AutocastMAIA", "AutocastXPU", "AutocastIPU", "AutocastHPU",
     "AutocastXLA", "AutocastMPS", "AutocastCUDA", "AutocastPrivateUse1", "FuncTorchBatched",
     "BatchedNestedTensor", "FuncTorchVmapMode", "Batched", "VmapMode", "FuncTorchGradWrapper",
     "DeferredInit", "PythonTLSSnapshot", "FuncTorchDynamicLayerFrontMode",
     "TESTING_ONLY_GenericWrapper", "TESTING_ONLY_GenericMode", "PreDispatch", "PythonDispatcher"});
inline constexpr std::size_t backend_count = 16;
inline constexpr std::uint64_t backends = (std::uint64_t{1} << backend_count) - 1;

/// A misspelt name runs off the table, which fails the build.
consteval std::uint64_t bits(std::initializer_list<std::string_view> names) {
  std::uint64_t mask = 0;
  for (const std::string_view name : names) {
    std::size_t position = 0;
    while (bit_names.at(position) != name) ++position;
    mask |= std::uint64_t{1} << position;
  }
  return mask;
}

/// The functionalities that have one key for each backend.
inline constexpr std::uint64_t per_backend =
    bits({"Dense", "Quantized", "Sparse", "SparseCsr", "NestedTensor", "Autograd"});

}  // namespace key_table
}  // namespace kernary
