#include "cache/types/target_features.h"

#include <array>
#include <map>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace kernary {
namespace {

enum class CpuidRegister : std::uint8_t { eax, ebx, ecx, edx };

// The registers that the system must save on a context switch, as bits of XCR0.
constexpr std::uint32_t ymm_state = 0x6;
constexpr std::uint32_t zmm_state = 0xE6;
constexpr std::uint32_t tile_state = 0x6'0000;

/// An x86 feature, and the bit by which CPUID reports it.
struct FeatureRow {
  Feature feature;
  std::string_view name;
  std::uint32_t leaf;
  std::uint32_t subleaf;
  CpuidRegister word;
  int bit;
  std::uint32_t state;
};

// clang-format off
constexpr auto x86_features = std::to_array<FeatureRow>({
    {Feature::sse4_2,     "sse4.2",     1,           0, CpuidRegister::ecx, 20, 0},
    {Feature::sse4_1,     "sse4.1",     1,           0, CpuidRegister::ecx, 19, 0},
    {Feature::ssse3,      "ssse3",      1,           0, CpuidRegister::ecx, 9,  0},
    {Feature::popcnt,     "popcnt",     1,           0, CpuidRegister::ecx, 23, 0},
    {Feature::avx2,       "avx2",       7,           0, CpuidRegister::ebx, 5,  ymm_state},
    {Feature::fma,        "fma",        1,           0, CpuidRegister::ecx, 12, ymm_state},
    {Feature::f16c,       "f16c",       1,           0, CpuidRegister::ecx, 29, ymm_state},
    {Feature::bmi,        "bmi",        7,           0, CpuidRegister::ebx, 3,  0},
    {Feature::bmi2,       "bmi2",       7,           0, CpuidRegister::ebx, 8,  0},
    {Feature::lzcnt,      "lzcnt",      0x8000'0001, 0, CpuidRegister::ecx, 5,  0},
    {Feature::movbe,      "movbe",      1,           0, CpuidRegister::ecx, 22, 0},
    {Feature::avx512f,    "avx512f",    7,           0, CpuidRegister::ebx, 16, zmm_state},
    {Feature::avx512bw,   "avx512bw",   7,           0, CpuidRegister::ebx, 30, zmm_state},
    {Feature::avx512cd,   "avx512cd",   7,           0, CpuidRegister::ebx, 28, zmm_state},
    {Feature::avx512dq,   "avx512dq",   7,           0, CpuidRegister::ebx, 17, zmm_state},
    {Feature::avx512vl,   "avx512vl",   7,           0, CpuidRegister::ebx, 31, zmm_state},
    {Feature::avx512bf16, "avx512bf16", 7,           1, CpuidRegister::eax, 5,  zmm_state},
    {Feature::amx_tile,   "amx-tile",   7,           0, CpuidRegister::edx, 24, tile_state},
    {Feature::amx_bf16,   "amx-bf16",   7,           0, CpuidRegister::edx, 22, tile_state},
});
// clang-format on

#ifdef __x86_64__
/// All zero for a leaf that the CPU lacks.
std::array<unsigned, 4> query_cpuid(std::uint32_t leaf, std::uint32_t subleaf) {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  return {eax, ebx, ecx, edx};
}

FeatureSet detect_features() {
  // In a virtual machine each CPUID traps, so each leaf is asked for once.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::array<unsigned, 4>> leaves;
  const auto word = [&](std::uint32_t leaf, std::uint32_t subleaf, CpuidRegister which) {
    const auto [known, is_new] = leaves.try_emplace({leaf, subleaf});
    if (is_new) known->second = query_cpuid(leaf, subleaf);
    return known->second.at(static_cast<std::size_t>(which));
  };
  std::uint32_t saved_state = 0;
  if ((word(1, 0, CpuidRegister::ecx) & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  }
  FeatureSet found;
  for (const FeatureRow& row : x86_features) {
    const bool is_reported = ((word(row.leaf, row.subleaf, row.word) >> row.bit) & 1U) != 0;
    if (is_reported && (saved_state & row.state) == row.state) found = found.with({row.feature});
  }
  return found;
}
#else
FeatureSet detect_features() { return {Feature::neon}; }
#endif

}  // namespace

std::vector<std::string_view> FeatureSet::names_beyond(FeatureSet other) const {
  std::vector<std::string_view> names;
  for (const FeatureRow& row : x86_features) {
    if (has(row.feature) && !other.has(row.feature)) names.push_back(row.name);
  }
  if (has(Feature::neon) && !other.has(Feature::neon)) names.emplace_back("neon");
  return names;
}

FeatureSet cpu_features() {
  static const FeatureSet features = detect_features();
  return features;
}

bool request_amx() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack.
  constexpr int tile_data = 18;
  return ::syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace kernary
