#include "runtime/backends/cpu/image.h"

#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool image(std::string_view input) {
  const auto loaded = unless_refused([&] { return cpu::Image(input); });
  if (!loaded) return false;
  const auto function = unless_refused([&] { return loaded->function("kernary_neg"); });
  if (!function) return false;
  const char first = *reinterpret_cast<const char*>(*function);
  promise(input.find(first) != std::string_view::npos, "a function is in its image", "");
  return true;
}

}  // namespace kernary::fuzz
