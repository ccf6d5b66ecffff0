#pragma once

#include <kernary/difference.h>

#include <optional>
#include <vector>

#include "compiler/driver/driver.h"
#include "runtime/lookup/candidate.h"

namespace kernary {

/// Decides, apart from its guard, whether an entry can serve a call.
class EntryRules {
 public:
  EntryRules() = default;
  EntryRules(const EntryRules&) = delete;
  EntryRules& operator=(const EntryRules&) = delete;
  virtual ~EntryRules() = default;

  /// Its differences in target and compiler. Empty if it has none.
  [[nodiscard]] virtual std::vector<Difference> mismatches(const Candidate& candidate,
                                                           const Call& call) const = 0;
};

/// Whether the entry is of the op as it is now, the rules allow it, and its recipe can be read.
bool serves(Candidate& candidate, const Call& call, const EntryRules& rules);

/// For calls that are to run here.
class ThisMachine final : public EntryRules {
 public:
  /// With `may_compile` false, it takes a format 1 cache's entries as if it had no compiler.
  explicit ThisMachine(Driver& driver, bool may_compile = true);

  [[nodiscard]] std::vector<Difference> mismatches(const Candidate& candidate,
                                                   const Call& call) const override;
  /// What a miss compiles for. Nothing on the meta device.
  [[nodiscard]] std::optional<Target> target_for(Device device, bool has_bf16_products) const;
  /// What an entry that is not in a bundle may have been built for, and by.
  struct Wanted {
    std::vector<std::string> targets;
    std::string compiler;  ///< Empty if any will do.
  };
  [[nodiscard]] Wanted wanted_for(const Guard& call, const OpDefinition& op) const;
  /// Why this machine cannot run a target's code, if it cannot. `gpu` matters for a GPU target.
  [[nodiscard]] std::optional<Difference> target_mismatch(Target target, Device gpu) const;

 private:
  /// The identity of each compiler that may build a part of the op. Empty if one cannot run.
  [[nodiscard]] std::set<std::string> compilers_for(DeviceType device,
                                                    const SourceSet& with_libraries) const;

  Driver& driver_;
  bool may_compile_;
  Target native_ = Target::native();
  Target native_for_bf16_ = Target::native_for_bf16();
  Target host_ = Target::host();
};

/// For asking what a bundle holds for one target, on any machine.
class OneTarget final : public EntryRules {
 public:
  explicit OneTarget(std::string target) : target_(std::move(target)) {}

  [[nodiscard]] std::vector<Difference> mismatches(const Candidate& candidate,
                                                   const Call& call) const override;

 private:
  std::string target_;
};

}  // namespace kernary
