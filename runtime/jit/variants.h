#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "cache/store/records.h"
#include "compiler/codegen/program.h"

// What the JIT and `precompile` share: which variant of a guard to build, and its entry.

namespace kernary {

/// Gives each family of programs at most `most_specializations` members with a size built in: the
/// first that are asked for. For one thread at a time.
class SpecializationBudget {
 public:
  /// Counts a program that exists already.
  void note(const std::string& family, const std::string& program) {
    families_[family].insert(program);
  }
  /// Whether there is room for all of the variant's programs. If so, they are counted.
  bool admit(const Variant& variant);
  /// The first of `make_variants` that it admits, or else the last.
  const Variant& choose(std::span<const Variant> variants);

 private:
  std::map<std::string, std::set<std::string>> families_;
};

/// Complete once `Entry::add_artifact` has been given the artifact of each program, in order.
Entry make_entry(const OpDefinition& op, const Guard& guard, const Variant& variant);

}  // namespace kernary
