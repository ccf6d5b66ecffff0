#include "cache/recipe/module_list.h"

#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool module_list(std::string_view input) {
  const auto functions = unless_refused([&] { return listed_functions(input); });
  if (!functions) return false;
  for (const auto& [name, function] : *functions) {
    promise(function.module.begin() >= input.begin() && function.module.end() <= input.end(),
            "a module is inside its image", name);
  }
  return !functions->empty();
}

}  // namespace kernary::fuzz
