#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace kernary {

/// An extension of an instruction set. Each has a row in the table in target_features.cpp.
enum class Feature : std::uint8_t {
  sse4_2,
  sse4_1,
  ssse3,
  popcnt,
  avx2,
  fma,
  f16c,
  bmi,
  bmi2,
  lzcnt,
  movbe,
  avx512f,
  avx512bw,
  avx512cd,
  avx512dq,
  avx512vl,
  avx512bf16,
  amx_tile,
  amx_bf16,
  neon,
  gpu_specific,  ///< The `a` of sm_90a: instructions that only one compute capability has.
};

class FeatureSet {
 public:
  constexpr FeatureSet() = default;
  constexpr FeatureSet(std::initializer_list<Feature> features) {
    for (const Feature feature : features) bits_ |= std::uint64_t{1} << static_cast<int>(feature);
  }

  [[nodiscard]] constexpr bool has(Feature feature) const { return contains({feature}); }
  [[nodiscard]] constexpr bool contains(FeatureSet other) const {
    return (other.bits_ & ~bits_) == 0;
  }
  [[nodiscard]] constexpr FeatureSet with(FeatureSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  /// LLVM's name for each CPU feature that is here and not in `other`.
  [[nodiscard]] std::vector<std::string_view> names_beyond(FeatureSet other) const;

  friend bool operator==(FeatureSet, FeatureSet) = default;

 private:
  std::uint64_t bits_ = 0;
};

/// What this CPU has and the operating system has enabled, whoever made the CPU.
FeatureSet cpu_features();

/// Asks Linux to let this process use AMX's tiles, which is fatal without leave. Returns whether it
/// may. Leave, once given, lasts, and a forked child has it too.
bool request_amx();

}  // namespace kernary
