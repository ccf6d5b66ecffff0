#pragma once

namespace kernary::cpu {

/// The cores that this process may keep busy, by its affinity mask and its container's quota.
int allowed_cores();

}  // namespace kernary::cpu
