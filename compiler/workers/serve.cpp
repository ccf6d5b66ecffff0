#include "compiler/workers/serve.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

namespace kernary {
namespace {

/// Ends the process when the parent goes, even in the middle of a compile.
///
/// PR_SET_PDEATHSIG would fire when the thread that started us ends, and the socket alone stays
/// open while any fork of the parent lives. So this watches both the socket and the parent.
void watch(pid_t parent) {
  pollfd socket{protocol::worker_descriptor, POLLRDHUP, 0};
  while (::poll(&socket, 1, 200) <= 0 && ::getppid() == parent) {
  }
  ::_exit(0);
}

}  // namespace

int serve(const std::function<std::string(const protocol::Message&)>& answer) {
  ucred parent{};
  socklen_t size = sizeof parent;
  if (::getsockopt(protocol::worker_descriptor, SOL_SOCKET, SO_PEERCRED, &parent, &size) != 0) {
    static_cast<void>(std::fputs("Kernary starts this program when it needs it.\n", stderr));
    return 2;
  }
  std::thread(watch, parent.pid).detach();
  while (const auto request = protocol::receive(protocol::worker_descriptor)) {
    protocol::Message reply;
    try {
      reply = {"ok", answer(*request)};
    } catch (const UnsoundRowBody&) {
      reply = {"unsound", ""};
    } catch (const std::exception& error) {
      reply = {"error", error.what()};
    }
    if (!protocol::send(protocol::worker_descriptor, reply)) break;
  }
  return 0;
}

}  // namespace kernary
