#include "runtime/jit/recompile_watch.h"

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/general.h"

namespace kernary {

void RecompileWatch::note(const Guard& call, const Plan& plan) {
  for (const Parameter& parameter : plan.declaration->parameters()) {
    if (parameter.takes_tensors() || parameter.takes_run_time_number()) continue;
    const bool can_vary = parameter.type == ParameterType::integer;
    note(call.op, parameter.name, to_string(call[parameter.name]),
         can_vary ? " If the kernel is yours, declare it as Scalar<int>, which is read at run time."
                  : "");
  }
  const auto* shaped = std::get_if<std::shared_ptr<const ShapedCall>>(&plan.loops);
  if (shaped == nullptr) return;
  for (const std::string& name : plan.declaration->constants) {
    note(call.op, name, std::to_string((*shaped)->numbers.at(name).number()),
         " Take it out of constant(...), or pad it to a few sizes.");
  }
}

void RecompileWatch::note(const std::string& op, const std::string& name, std::string value,
                          std::string_view advice) {
  constexpr std::size_t many = 32;
  const std::scoped_lock lock(mutex_);
  std::set<std::string>& seen = values_[{op, name}];
  if (seen.size() == many || !seen.insert(std::move(value)).second || seen.size() < many) return;
  print_diagnostic(fmt::format(
      "warning: {} has been compiled for {} values of {}, and each new one costs a compile.{}", op,
      many, name, advice));
}

}  // namespace kernary
