#pragma once

#include <memory>

#include "cache/remote/address.h"
#include "cache/remote/socket.h"

namespace kernary::remote {

/// Throws an `Outage` unless the server's certificate is from a trusted authority, and is for the
/// host that the address names. OpenSSL is loaded at the first call, so that only a program that
/// uses TLS needs it installed, or waits for it to load.
std::unique_ptr<Transport> connect_with_tls(const Address& address, Deadline deadline);

}  // namespace kernary::remote
