#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/store/store.h"

namespace kernary {

struct DamageReport {
  std::vector<std::string> findings;  ///< Empty for a sound bundle.
  std::optional<PublicKey> signer;    ///< Set if it is signed, and sound.
};

/// Reads every row and every weights file, and checks them against any signature.
DamageReport find_damage(Store& bundle);

}  // namespace kernary
