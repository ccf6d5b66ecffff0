#include "runtime/jit/variants.h"

#include "cache/guard/notation.h"

namespace kernary {

bool SpecializationBudget::admit(const Variant& variant) {
  std::map<std::string, std::set<std::string>> grown;
  for (const Program& program : variant.programs) {
    if (program.family.empty()) continue;
    auto& family = grown.try_emplace(program.family, families_[program.family]).first->second;
    if (family.insert(program.digest).second && family.size() > most_specializations) return false;
  }
  for (auto& [name, family] : grown) families_[name] = std::move(family);
  return true;
}

const Variant& SpecializationBudget::choose(std::span<const Variant> variants) {
  for (const Variant& variant : variants.first(variants.size() - 1)) {
    if (admit(variant)) return variant;
  }
  return variants.back();
}

Entry make_entry(const OpDefinition& op, const Guard& guard, const Variant& variant) {
  return {.op = op.name(),
          .key = key_of(guard),
          .guard = to_string(guard),
          .target = std::string(meta_target),
          .source = op.source_digest(),
          .revision = op.revision(),
          .recipe = to_json(variant.recipe),
          .weights = variant.recipe.weights,
          .rank = variant.rank};
}

}  // namespace kernary
