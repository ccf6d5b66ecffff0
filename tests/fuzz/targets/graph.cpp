#include "cache/guard/notation.h"
#include "compiler/codegen/program.h"
#include "compiler/frontend/catalog.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool graph(std::string_view input) {
  const auto op = unless_refused([&] {
    OpDefinition read = OpDefinition::from_file(MemoryFile(input).path(), "g");
    read.link([](const std::string& name) {
      return std::make_shared<const OpDefinition>(Catalog({}, {}).resolve(name));
    });
    return read;
  });
  if (!op) return false;
  bool is_planned = true;
  for (const char* call : {"g(f32[3,8], f32[3,8])", "g(f32[N,8], f32[N,8])"}) {
    const auto stored = unless_refused([&] {
      const Binding bound = op->bind(parse_guard(call));
      const Plan plan = make_plan(op->overloads()[bound.overload], bound.guard);
      return to_json(make_variants(*op, plan, Target::parse("aarch64")).back().recipe);
    });
    is_planned = is_planned && stored;
    promise(!stored || unless_refused([&] { return to_json(parse_recipe(*stored)); }) == stored,
            "a recipe can be read back", input);
  }
  return is_planned;
}

}  // namespace kernary::fuzz
