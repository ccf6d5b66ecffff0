#include "cache/types/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "cache/base/environment.h"
#include "cache/base/immortal.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

constexpr auto cpu_names =
    std::to_array<std::string_view>({"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"});
constexpr const char* cap_variable = "KERNARY_MAX_CPU_TARGET";

struct Feature {
  int level;
  std::string_view name;
  bool present;
};

#ifdef __x86_64__
constexpr auto host_family = Target::Family::x86_64;

/// The psABI's levels. The builtin also checks that the system saves the wide registers.
const std::vector<Feature>& host_features() {
#define KERNARY_FEATURE(level, name) \
  Feature { level, name, static_cast<bool>(__builtin_cpu_supports(name)) }
  static const Immortal features([] {
    __builtin_cpu_init();  // A caller may be a static constructor that runs before libgcc's.
    return std::vector{KERNARY_FEATURE(2, "sse4.2"),   KERNARY_FEATURE(2, "sse4.1"),
                       KERNARY_FEATURE(2, "ssse3"),    KERNARY_FEATURE(2, "popcnt"),
                       KERNARY_FEATURE(3, "avx2"),     KERNARY_FEATURE(3, "fma"),
                       KERNARY_FEATURE(3, "f16c"),     KERNARY_FEATURE(3, "bmi"),
                       KERNARY_FEATURE(3, "bmi2"),     KERNARY_FEATURE(3, "lzcnt"),
                       KERNARY_FEATURE(3, "movbe"),    KERNARY_FEATURE(4, "avx512f"),
                       KERNARY_FEATURE(4, "avx512bw"), KERNARY_FEATURE(4, "avx512cd"),
                       KERNARY_FEATURE(4, "avx512dq"), KERNARY_FEATURE(4, "avx512vl")};
  }());
#undef KERNARY_FEATURE
  return features.value;
}
#else
constexpr auto host_family = Target::Family::aarch64;

const std::vector<Feature>& host_features() {
  static const Immortal<std::vector<Feature> > none;
  return none.value;
}
#endif

int level_cap() {
  const auto name = environment(cap_variable);
  if (!name) return 4;
  const auto cap = Target::find(*name);
  if (!cap || cap->family() != host_family) {
    fail("{} is '{}', which is not a target of this kind of CPU", cap_variable, *name);
  }
  return cap->level();
}

std::optional<int> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), number);
  if (error != std::errc() || end != name.end() || number < 10) return std::nullopt;
  return number;
}

}  // namespace

std::optional<Target> Target::find(std::string_view name) {
  if (name == "aarch64") return Target(Family::aarch64, 0);
  if (std::ranges::count(cpu_names, name) != 0) return Target(Family::x86_64, name.back() - '0');
  if (const auto level = number_after("sm_", name)) return Target(Family::cubin, *level);
  if (const auto level = number_after("compute_", name)) return Target(Family::ptx, *level);
  return std::nullopt;
}

Target Target::parse(std::string_view name) {
  if (name == "native") return native();
  if (const auto target = find(name)) return *target;
  if (!name.empty() && find(name.substr(0, name.size() - 1)) && is_word_start(name.back())) {
    fail("the target '{}' has a suffix, which is not supported; use {}", name,
         name.substr(0, name.size() - 1));
  }
  fail("unknown target '{}'; the targets are native, {}, sm_XX and compute_XX{}", name,
       fmt::join(cpu_names, ", "), suggestion(name, {cpu_names.begin(), cpu_names.end()}));
}

Target Target::native() {
  if constexpr (host_family == Family::aarch64) return {Family::aarch64, 0};
  int level = level_cap();
  for (const Feature& feature : host_features()) {
    if (feature.present) continue;
    if (feature.level == 2) fail("this CPU lacks {}, which x86-64-v2 needs", feature.name);
    level = std::min(level, feature.level - 1);
  }
  return {Family::x86_64, level};
}

std::string Target::name() const {
  switch (family_) {
    case Family::x86_64:
      return fmt::format("x86-64-v{}", level_);
    case Family::aarch64:
      return "aarch64";
    case Family::cubin:
      return fmt::format("sm_{}", level_);
    case Family::ptx:
      return fmt::format("compute_{}", level_);
  }
  return {};
}

DeviceType Target::device_type() const {
  return family_ == Family::cubin || family_ == Family::ptx ? DeviceType::cuda : DeviceType::cpu;
}

std::optional<std::string> Target::missing_feature() const {
  if (family_ != host_family) return fmt::format("the {} instruction set", name());
  const int cap = level_cap();
  for (const Feature& feature : host_features()) {
    if (feature.level > level_) break;
    if (!feature.present) return std::string(feature.name);
    if (feature.level > cap) return fmt::format("{} (under {})", feature.name, cap_variable);
  }
  return std::nullopt;
}

}  // namespace kernary
