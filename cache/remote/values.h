#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cache/store/records.h"
#include "cache/store/signing.h"

// Records as a remote holds them: a checksum, a signature that may be empty, and the record.

namespace kernary::remote {

template <class Record>
std::string pack(const Record& record, const std::optional<SecretKey>& signer);

/// Reads any format, and sets the record's origin.
/// Throws if the value is damaged or the trust refuses it. `what` names it in the message.
template <class Record>
Record unpack(std::string_view value, const Trust& trust, std::string_view what);

}  // namespace kernary::remote
