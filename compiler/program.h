#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cache/store/records.h"
#include "cache/target.h"
#include "compiler/op_definition.h"
#include "compiler/plan.h"

namespace kernary {

/// All that a compiler is given to make one artifact.
struct Program {
  std::string op;
  Target target;
  std::string source;  ///< The generated part.
  std::shared_ptr<const Sources> sources;
  std::string summary;
  std::string digest;
  /// If a size is built in, the digest of the program that takes it at run time. Else empty.
  std::string family;
  std::string templates;  ///< An embedded file that `source` needs beyond the prelude, if any.
  std::size_t line = 0;   ///< Of the declaration. It bears only on diagnostics.
};

/// One way to serve a guard.
struct Variant {
  Recipe recipe;
  std::optional<Program> program;  ///< None on the meta device, where nothing runs.
};

struct Variants {
  Variant general;
  /// Faster, because it has a size built in. The caller decides whether it is worth a compile.
  std::optional<Variant> specialized;
};

/// `target` is for the plan's device, and none for meta.
Variants make_variants(const OpDefinition& op, const Plan& plan,
                       const std::optional<Target>& target);

/// The name under which the entries of meta calls are stored.
inline constexpr std::string_view meta_target = "meta";

/// An entry with no artifact, which is complete for a call on the meta device.
Entry make_entry(const OpDefinition& op, const Guard& guard, const Recipe& recipe);
void attach(Entry& entry, const Artifact& artifact);

/// A digest of the prelude and the loop templates.
const std::string& prelude_digest();

}  // namespace kernary
