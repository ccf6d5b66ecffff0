#pragma once

#include <kernary/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/types/target_features.h"

namespace kernary {

/// A kind of machine to compile for: an architecture and a set of features. Names are stored in
/// bundles, so the features that a name stands for never change.
class Target {
 public:
  /// The architecture, and for a GPU the form of the code.
  enum class Family : std::uint8_t { x86_64, aarch64, cubin, ptx };

  /// Throws on an unknown name. "native" gives `native()`.
  static Target parse(std::string_view name);
  static std::optional<Target> find(std::string_view name);
  /// Every CPU target. Within a family, each has all the features of those before it.
  static std::vector<Target> cpu_targets();

  /// The best target that this CPU may run. An experimental one counts only if
  /// KERNARY_MAX_CPU_TARGET names it or a later one.
  static Target host();
  /// What this CPU compiles for: `host().plain()`.
  static Target native();
  /// What it compiles products of bf16 matrices for.
  static Target native_for_bf16();

  /// The same without the instructions that only bf16 products use, or those of just one GPU.
  [[nodiscard]] Target plain() const;
  /// From compute capability 9.0 on, a GPU target that has all of that one GPU's features.
  [[nodiscard]] Target specific() const;
  /// The target that adds AVX-512 BF16 to this one, if there is one.
  [[nodiscard]] std::optional<Target> with_bf16() const;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] Family family() const { return family_; }
  /// 3 for x86-64-v3, and 90 for sm_90 or sm_90a.
  [[nodiscard]] int level() const { return level_; }
  [[nodiscard]] FeatureSet features() const { return features_; }
  [[nodiscard]] DeviceType device_type() const;

  /// The machines that can run its code, for people: "x86-64 CPUs with AVX2".
  [[nodiscard]] std::string machines() const;
  /// Whether a machine of this kind can run code that was built for `code`.
  [[nodiscard]] bool can_run(Target code) const;
  /// Among the targets that one machine can run, a higher number is the better choice.
  [[nodiscard]] int preference() const;
  /// What `host()` lacks to run a CPU target's code, such as "avx512f". Nothing if it can.
  [[nodiscard]] std::optional<std::string> missing_feature() const;

  friend bool operator==(Target, Target) = default;

 private:
  Target(Family family, int level, FeatureSet features)
      : family_(family), level_(level), features_(features) {}

  Family family_;
  int level_;
  FeatureSet features_;
};

}  // namespace kernary
