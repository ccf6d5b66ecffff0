#include "runtime/backends/cuda/compatibility.h"

#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

void check_ptx_version(std::string_view image, int driver_version) {
  constexpr std::string_view directive = "\n.version ";
  const std::size_t at = image.find(directive);
  if (image.starts_with("\177ELF") || at == std::string_view::npos) return;
  Scanner in(image.substr(at + directive.size(), 16));
  const std::int64_t major = in.integer();
  in.expect(".");
  const std::int64_t minor = in.integer();
  // PTX 8.0 came with CUDA 12.0 and 9.0 with 13.0. CUDA 12.6 brought no new PTX.
  const auto needed =
      static_cast<int>((1000 * (major + 4)) + (10 * (major == 8 && minor > 5 ? minor + 1 : minor)));
  if (driver_version >= needed) return;
  fail(ErrorCode::load,
       "the kernel is PTX {}.{}, which needs a driver for CUDA {}, and this one is for CUDA {}. "
       "Upgrade the driver, or add this GPU's sm_XX target to the bundle.",
       major, minor, version_text(needed), version_text(driver_version));
}

}  // namespace kernary::cuda
