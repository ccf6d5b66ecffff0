#pragma once

#include <exception>
#include <functional>
#include <string>

#include "compiler/driver/protocol.h"

namespace kernary {

/// Thrown by a worker that finds a call to `protocol::unsound_row_marker`.
class UnsoundRowBody : public std::exception {};

/// The life of a worker: answers requests until its parent goes, and returns the exit status.
/// What `answer` throws is sent back as an error.
int serve(const std::function<std::string(const protocol::Message&)>& answer);

}  // namespace kernary
