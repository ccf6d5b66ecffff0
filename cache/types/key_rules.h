#pragma once

#include <kernary/dispatch_keys.h>

#include <optional>
#include <string>
#include <string_view>

namespace kernary {

/// The same keys with no stray bits, so that equal sets are equal words.
DispatchKeySet normalized(DispatchKeySet keys);

/// Why a kernel cannot read a tensor that has these keys, or nothing if it can.
std::optional<std::string> why_unreadable(DispatchKeySet keys, DeviceType device);

/// Whether the bytes are the values, with nothing to negate or conjugate: what `keys=*` accepts.
bool holds_plain_values(DispatchKeySet keys, DeviceType device);

}  // namespace kernary
