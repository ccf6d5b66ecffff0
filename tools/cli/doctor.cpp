#include <unistd.h>

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/remote/remote.h"
#include "cache/store/cache_folder.h"
#include "cache/store/local_cache.h"
#include "compiler/driver/driver.h"
#include "runtime/backends/cpu/cores.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/bundle/damage.h"
#include "runtime/lookup/entry_rules.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

struct Check {
  std::string name;
  bool ok = true;
  std::string detail;
  std::string advice;  ///< What to do about a problem.
};

/// `examine` returns what it found, or throws what is lacking.
template <class Examine>
Check check(std::string name, Examine examine, std::string advice) {
  try {
    std::string detail = examine();
    return {std::move(name), true, std::move(detail), ""};
  } catch (const Error& error) {
    return {std::move(name), false, error.what(), std::move(advice)};
  }
}

/// Compiles a small kernel for real, and stores it nowhere.
std::string try_compiler(std::string_view call, Target target) {
  const OpDefinition op = OpDefinition::built_in("neg").value();
  const Declaration& overload = op.overloads().front();
  const Plan plan = make_plan(overload, op.bind(parse_guard(call)).guard);
  Driver driver;
  CppCompiler& compiler = driver.compiler_for(target.device_type());
  const Artifact artifact =
      compiler.compile(make_variants(op, plan, target).back().programs.front());
  const auto& [worker, libraries, device, missing, headers] = compiler.parts();
  return fmt::format("{} works{}; its identity is {}", worker.string(),
                     libraries.empty() ? "" : " with " + libraries.front().string(),
                     abbreviated(artifact.compiler));
}

std::string examine_gpus() {
  const int driver = cuda::gpu(Device::cuda()).driver_version();
  std::string text;
  for (std::int16_t index = 0; index < static_cast<std::int16_t>(cuda::gpu_count()); ++index) {
    const cuda::Gpu& gpu = cuda::gpu(Device::cuda(index));
    text += fmt::format("cuda:{} is {} ({}); ", index, gpu.name(), gpu.target().name());
  }
  return fmt::format("{}the driver is for CUDA {}", text, cuda::version_text(driver));
}

std::string examine_cache(const Common& common) {
  const fs::path file = LocalCache(common.cache.dir).file();
  if (file.empty()) fail("neither KERNARY_CACHE_DIR nor HOME is set");
  fs::path existing = file;
  std::error_code ignored;
  while (!fs::exists(existing, ignored) && existing != existing.root_path())
    existing = existing.parent_path();
  if (existing != file && !fs::is_directory(existing))
    fail("{} is not a folder", existing.string());
  if (::access(existing.c_str(), W_OK) != 0) fail_on_file("write", existing);
  require_private(file.parent_path());
  const auto opened = CacheFile::open(file, INT64_MAX);
  if (!opened) return file.string() + " (made by the first miss)";
  opened->require_writable();
  return file.string();
}

std::string examine_remote(Remote& remote) {
  try {
    remote.probe();
  } catch (const Error& outage) {
    fail("{}: {}", remote.name(), outage.what());
  }
  return remote.name() + " answers";
}

std::string examine_bundle(const fs::path& path, const Trust& trust) {
  const auto bundle = Store::open_bundle(path, trust);
  if (const auto damage = find_damage(*bundle).findings; !damage.empty()) {
    fail("{}: {}", path.string(), damage.front());
  }
  const std::vector<std::string> targets = bundle->targets();
  const std::string summary = fmt::format("{} is for {}", path.string(), fmt::join(targets, ", "));
  Driver driver;
  const ThisMachine machine(driver);
  for (const DeviceType type : {DeviceType::cpu, DeviceType::cuda}) {
    std::optional<Difference> mismatch;
    for (const std::string& name : targets) {
      const auto target = Target::find(name);
      if (!target || target->device_type() != type) continue;
      mismatch = machine.target_mismatch(*target, Device::cuda());
      if (!mismatch) break;
    }
    if (mismatch) fail("{}, and this machine is {}", summary, mismatch->actual);
  }
  return summary;
}

}  // namespace

Exit doctor(const Common& common) {
  const Trust trust = Trust::from_options(common.cache.trust);
  const CacheOptions& options = common.cache;
  const std::optional<SecretKey> signer = SecretKey::from_options(options.sign);
  const auto remote = Remote::from_options(options.remote, trust, signer, options.allow_unsigned);
  std::vector<Check> checks = {
      check(
          "cpu",
          [] {
            return fmt::format("{}, {}", Target::native().name(),
                               counted(cpu::allowed_cores(), "core", "cores"));
          },
          "Kernary needs x86-64-v2 or later, or aarch64."),
      check(
          "cpu compiler", [] { return try_compiler("neg(f32[N])", Target::native()); },
          "Bundles need none. To compile, install the wheel `kernary`, or build with LLVM 19."),
      check(
          "cuda compiler", [] { return try_compiler("neg(f32[8]@cuda)", Target::parse("sm_80")); },
          "Only building CUDA kernels needs it. Install the CUDA toolkit or NVIDIA's pip package "
          "of NVRTC."),
      check("gpu", examine_gpus, "CPU calls, and building CUDA bundles, work without one."),
      check(
          "cache", [&] { return examine_cache(common); },
          "Calls still work, stored kernels hit if they can be read, and a damaged file is "
          "replaced. "
          "To keep new kernels, KERNARY_CACHE_DIR must name a writable folder of your own.")};
  if (remote) {
    checks.push_back(check(
        "remote", [&] { return examine_remote(*remote); },
        "Calls still work, but each machine compiles for itself."));
  }
  for (const fs::path& path : common.cache.bundles) {
    checks.push_back(check(
        "bundle", [&] { return examine_bundle(path, trust); },
        "It needs all of its files intact, a target that this machine runs, and the signature of "
        "any key that is trusted here."));
  }
  Json list = Json::array();
  for (const auto& [name, ok, detail, advice] : checks) {
    list.push_back({{"name", name}, {"ok", ok}, {"detail", detail}, {"advice", advice}});
    if (common.json) continue;
    say(fmt::format("{:<8} {:<14} {}", ok ? "ok" : "lacking", name, detail));
    if (!ok) say(fmt::format("{:<23} {}", "", advice));
  }
  if (common.json) say_json({{"checks", list}});
  return Exit::yes;
}

}  // namespace kernary::cli
