#pragma once

#include <kernary/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernary {

/// A kind of machine to compile for. Its name stands for a fixed set of features.
class Target {
 public:
  enum class Family : std::uint8_t { x86_64, aarch64, cubin, ptx };

  /// Throws on an unknown name. "native" gives `native()`.
  static Target parse(std::string_view name);
  static std::optional<Target> find(std::string_view name);
  /// The best CPU target that this machine runs, up to KERNARY_MAX_CPU_TARGET if that is set.
  static Target native();

  [[nodiscard]] std::string name() const;
  [[nodiscard]] Family family() const { return family_; }
  /// Higher is better within a family: 3 for x86-64-v3, 90 for sm_90.
  [[nodiscard]] int level() const { return level_; }
  [[nodiscard]] DeviceType device_type() const;

  /// What this machine lacks to run a CPU target's code, such as "avx512f". Nothing if it can.
  [[nodiscard]] std::optional<std::string> missing_feature() const;

  friend bool operator==(Target, Target) = default;

 private:
  Target(Family family, int level) : family_(family), level_(level) {}

  Family family_;
  int level_;
};

}  // namespace kernary
