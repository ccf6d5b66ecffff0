#include "cache/types/target.h"

#include <algorithm>
#include <array>

#include "cache/base/environment.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

constexpr FeatureSet x86_v2 = {Feature::sse4_2, Feature::sse4_1, Feature::ssse3, Feature::popcnt};
constexpr FeatureSet x86_v3 = x86_v2.with({Feature::avx2, Feature::fma, Feature::f16c, Feature::bmi,
                                           Feature::bmi2, Feature::lzcnt, Feature::movbe});
constexpr FeatureSet x86_v4 = x86_v3.with(
    {Feature::avx512f, Feature::avx512bw, Feature::avx512cd, Feature::avx512dq, Feature::avx512vl});
constexpr FeatureSet x86_bf16 = x86_v4.with({Feature::avx512bf16});
constexpr FeatureSet x86_amx = x86_bf16.with({Feature::amx_tile, Feature::amx_bf16});

struct CpuTargetRow {
  std::string_view name;
  Target::Family family;
  int level;
  FeatureSet features;
  std::string_view machines;
  bool is_experimental = false;  ///< Its code has not been run on hardware.
};

// clang-format off
constexpr auto cpu_target_table = std::to_array<CpuTargetRow>({
    {"x86-64-v2",      Target::Family::x86_64,  2, x86_v2,   "x86-64 CPUs with SSE4.2"},
    {"x86-64-v3",      Target::Family::x86_64,  3, x86_v3,   "x86-64 CPUs with AVX2"},
    {"x86-64-v4",      Target::Family::x86_64,  4, x86_v4,   "x86-64 CPUs with AVX-512"},
    {"x86-64-v4-bf16", Target::Family::x86_64,  4, x86_bf16, "x86-64 CPUs with AVX-512 BF16"},
    {"x86-64-v4-amx",  Target::Family::x86_64,  4, x86_amx,  "x86-64 CPUs with AMX", true},
    {"aarch64",        Target::Family::aarch64, 0, {Feature::neon}, "64-bit Arm CPUs"},
});
// clang-format on

#ifdef __x86_64__
constexpr auto host_family = Target::Family::x86_64;
#else
constexpr auto host_family = Target::Family::aarch64;
#endif

constexpr const char* cap_variable = "KERNARY_MAX_CPU_TARGET";

/// The target must be a CPU's.
const CpuTargetRow& row_of(Target target) {
  return *std::ranges::find(cpu_target_table, target.features(), &CpuTargetRow::features);
}

std::optional<Target> target_cap() {
  const auto name = environment(cap_variable);
  if (!name) return std::nullopt;
  const auto cap = Target::find(*name);
  if (!cap || cap->family() != host_family) {
    fail("{} is '{}', which is not a target of this kind of CPU", cap_variable, *name);
  }
  return cap;
}

/// The last CPU target that is allowed, and whose features this CPU has.
template <class Allowed>
Target best_cpu_target(Allowed is_allowed) {
  std::optional<Target> best;
  for (const Target target : Target::cpu_targets()) {
    if (cpu_features().contains(target.features()) && is_allowed(target)) best = target;
  }
  if (best) return *best;
  fail(ErrorCode::device, "this CPU lacks {}, which x86-64-v2 needs",
       x86_v2.names_beyond(cpu_features()).front());
}

}  // namespace

std::optional<Target> Target::find(std::string_view name) {
  const auto* row = std::ranges::find(cpu_target_table, name, &CpuTargetRow::name);
  if (row != cpu_target_table.end()) return Target(row->family, row->level, row->features);
  const bool is_cubin = name.starts_with("sm_");
  if (!is_cubin && !name.starts_with("compute_")) return std::nullopt;
  const bool is_specific = name.ends_with('a');
  name.remove_prefix(name.find('_') + 1);
  name.remove_suffix(is_specific ? 1 : 0);
  const auto level = parse_integer(name);
  if (!level || *level < (is_specific ? 90 : 10) || *level > 9999) return std::nullopt;
  return Target(is_cubin ? Family::cubin : Family::ptx, static_cast<int>(*level),
                is_specific ? FeatureSet{Feature::gpu_specific} : FeatureSet{});
}

Target Target::parse(std::string_view name) {
  if (name == "native") return native();
  if (const auto target = find(name)) return *target;
  if (!name.empty() && find(name.substr(0, name.size() - 1)) && is_word_start(name.back())) {
    fail("the target '{}' has a suffix that is not supported; use {}", name,
         name.substr(0, name.size() - 1));
  }
  std::vector<std::string_view> names(cpu_target_table.size());
  std::ranges::transform(cpu_target_table, names.begin(), &CpuTargetRow::name);
  fail("unknown target '{}'; the targets are native, {}, sm_XX, sm_XXa and compute_XX{}",
       printable(name), fmt::join(names, ", "), suggestion(name, names));
}

std::vector<Target> Target::cpu_targets() {
  std::vector<Target> targets;
  targets.reserve(cpu_target_table.size());
  for (const CpuTargetRow& row : cpu_target_table) {
    targets.push_back({row.family, row.level, row.features});
  }
  return targets;
}

Target Target::host() {
  const std::optional<Target> cap = target_cap();
  return best_cpu_target([&](Target target) {
    if (!cap) return !row_of(target).is_experimental;
    return cap->can_run(target) && (!target.features_.has(Feature::amx_tile) || request_amx());
  });
}

Target Target::native() { return host().plain(); }

Target Target::native_for_bf16() {
  const Target best = host();
  return best.preference() > best.plain().preference() ? best : best.plain();
}

Target Target::plain() const {
  if (device_type() == DeviceType::cuda) return {family_, level_, {}};
  return features_.has(Feature::avx512bf16) ? Target(family_, level_, x86_v4) : *this;
}

Target Target::specific() const {
  const bool has_own_features = device_type() == DeviceType::cuda && level_ >= 90;
  return has_own_features ? Target(family_, level_, {Feature::gpu_specific}) : *this;
}

std::optional<Target> Target::with_bf16() const {
  if (features_ != x86_v4) return std::nullopt;
  return Target(family_, level_, x86_bf16);
}

std::string Target::name() const {
  if (device_type() == DeviceType::cpu) return std::string(row_of(*this).name);
  return fmt::format("{}_{}{}", family_ == Family::cubin ? "sm" : "compute", level_,
                     features_.has(Feature::gpu_specific) ? "a" : "");
}

DeviceType Target::device_type() const {
  return family_ == Family::cubin || family_ == Family::ptx ? DeviceType::cuda : DeviceType::cpu;
}

std::string Target::machines() const {
  if (device_type() == DeviceType::cpu) {
    const CpuTargetRow& row = row_of(*this);
    return fmt::format(
        "{}{}", row.machines,
        row.is_experimental ? fmt::format(", under {}={}", cap_variable, row.name) : "");
  }
  const std::string later =
      family_ == Family::ptx ? " or later" : fmt::format(" or a later {}.x", level_ / 10);
  return fmt::format("GPUs of compute capability {}.{}{}", level_ / 10, level_ % 10,
                     features_.has(Feature::gpu_specific) ? "" : later);
}

bool Target::can_run(Target code) const {
  if (device_type() == DeviceType::cpu || code.device_type() == DeviceType::cpu) {
    return family_ == code.family_ && features_.contains(code.features_);
  }
  if (code.features_.has(Feature::gpu_specific)) return code.level_ == level_;
  return code.level_ <= level_ && (code.family_ == Family::ptx || code.level_ / 10 == level_ / 10);
}

int Target::preference() const {
  if (device_type() == DeviceType::cpu) {
    // On Intel's CPUs with AMX, a bf16 dot product does half as much in a cycle as an f32 FMA.
    const bool is_slow = features_ == x86_bf16 && cpu_features().has(Feature::amx_tile);
    const auto place = static_cast<int>(&row_of(*this) - cpu_target_table.data());
    return (2 * place) - (is_slow ? 3 : 0);
  }
  // Any CUBIN beats PTX, which the driver must first compile.
  constexpr int cubin_bonus = 100'000;
  return (family_ == Family::cubin ? cubin_bonus : 0) + (2 * level_) +
         (features_.has(Feature::gpu_specific) ? 1 : 0);
}

std::optional<std::string> Target::missing_feature() const {
  if (family_ != host_family) return fmt::format("the {} instruction set", name());
  const auto absent = features_.names_beyond(cpu_features());
  const auto withheld = features_.names_beyond(host().features_);
  if (withheld.empty()) return std::nullopt;
  if (std::ranges::count(absent, withheld.front()) != 0) return std::string(withheld.front());
  return fmt::format("{} (under {})", withheld.front(), cap_variable);
}

}  // namespace kernary
