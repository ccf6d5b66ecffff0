#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "cache/store/records.h"
#include "cache/types/target.h"
#include "compiler/codegen/emit.h"
#include "compiler/frontend/op_definition.h"
#include "compiler/plan/plan.h"
#include "compiler/schedule/tuning.h"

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

/// `source_digest` must cover all of `sources`. `line` is where a diagnostic about the generated
/// part points.
Program make_program(const Lowering& lowering, std::string op,
                     std::shared_ptr<const Sources> sources, std::string_view source_digest,
                     const Target& target, std::size_t line = 0);

/// The constant tensors of a graph, laid out for its kernels. Immutable.
class PackedWeights {
 public:
  virtual ~PackedWeights() = default;
  /// Equal keys mean equal bytes. It is known without packing anything.
  [[nodiscard]] virtual const std::string& key() const = 0;
  /// Hands over a whole safetensors file, a piece at a time. Throws, naming the file, if the
  /// graph's own weights are missing, damaged or not those that it was planned with.
  virtual void write(const std::function<void(std::string_view)>& sink) const = 0;
};

/// One way to serve a guard.
struct Variant {
  Recipe recipe;
  /// What `Recipe::Launch::artifact` counts. Empty on the meta device, where nothing runs.
  std::vector<Program> programs;
  std::shared_ptr<const PackedWeights> weights;  ///< Null unless the recipe names some.
  int rank = 0;  ///< Among the variants of one guard and target, a higher one is faster.
};

/// What an op is built for in place of `wanted`: Triton's code runs on only one of the later GPUs.
Target target_for(const SourceSet& with_libraries, Target wanted);

/// Whether a general op has bf16 tensors, and its source has code for AVX-512 BF16.
bool has_bf16_products(const OpDefinition& op, const Plan& plan);

/// The fastest first. The last has rank 0 and no size built in. All give the same bits.
/// `target` is for the plan's device, and none for meta.
std::vector<Variant> make_variants(const OpDefinition& op, const Plan& plan,
                                   const std::optional<Target>& target);

/// The same, unless `tuning` has a choice for the guard or for a group in it. Then there is one
/// variant, which outranks all of those.
std::vector<Variant> tuned_variants(const OpDefinition& op, const Guard& guard, const Plan& plan,
                                    const std::optional<Target>& target, const Tuning& tuning);
/// The calls that `tuning` could have a choice for, each with its candidates. The first of those is
/// the usual one.
std::map<std::string, std::vector<Schedule>> tunable_calls(const Guard& guard, const Plan& plan,
                                                           const Target& target);

/// A size that takes more values than this in one family of programs is not worth a compile for
/// each.
inline constexpr std::size_t most_specializations = 4;

/// The name under which the entries of meta calls are stored.
inline constexpr std::string_view meta_target = "meta";

/// A digest of the prelude and the loop templates.
const std::string& prelude_digest();

}  // namespace kernary
