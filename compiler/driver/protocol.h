#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

/// What the driver and a worker say to each other, over a socket that is the worker's descriptor 3.
///
///     request   "compile", target, main source, prelude, (path, content)...
///               "disassemble", target, image
///     reply     "ok", result  |  "error", diagnostics  |  "unsound", ""
namespace kernary::protocol {

inline constexpr int worker_descriptor = 3;
/// What diagnostics call the main source.
inline constexpr const char* main_path = "/generated.cpp";

/// A function that nothing defines. A call to it survives optimisation only in a row body whose
/// reductions depend on run-time values, and a worker then replies "unsound".
inline constexpr const char* unsound_row_marker = "kernary_unsound_row_body";

using Message = std::vector<std::string>;
using Deadline = std::chrono::steady_clock::time_point;

/// False if the other end has gone or the deadline has passed.
bool send(int socket, const Message& message, Deadline deadline = Deadline::max());
/// Nothing if the other end has gone, has sent nonsense, or the deadline has passed.
std::optional<Message> receive(int socket, Deadline deadline = Deadline::max());

}  // namespace kernary::protocol
