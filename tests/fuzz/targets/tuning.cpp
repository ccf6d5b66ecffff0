#include "compiler/schedule/tuning.h"

#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool tuning(std::string_view input) {
  const auto read = unless_refused([&] { return Tuning(input, "input"); });
  if (!read) return false;
  const std::string text = read->text();
  const auto again = unless_refused([&] { return Tuning(text, "output").text(); });
  promise(again == text, "choices are written as they are read", input);
  return true;
}

}  // namespace kernary::fuzz
