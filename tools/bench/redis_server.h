#pragma once

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

// Servers on loopback, for the benchmarks and the tests.

namespace kernary::bench {

/// A port that is ours for as long as this lives. It refuses connections until `listen`.
class LoopbackPort {
 public:
  LoopbackPort() {
    socklen_t size = sizeof address_;
    if (::bind(socket_, address(), size) != 0 || ::getsockname(socket_, address(), &size) != 0) {
      throw std::runtime_error("no port is free on loopback");
    }
  }
  LoopbackPort(const LoopbackPort&) = delete;
  LoopbackPort& operator=(const LoopbackPort&) = delete;
  ~LoopbackPort() { ::close(socket_); }

  [[nodiscard]] int socket() const { return socket_; }
  [[nodiscard]] std::string number() const { return std::to_string(ntohs(address_.sin_port)); }

  /// Lets another socket have the port too, if it asks to share. No search for a free one finds it.
  void share() const {
    const int on = 1;
    ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  }

  bool answers() {
    const int probe = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool connected = ::connect(probe, address(), sizeof address_) == 0;
    ::close(probe);
    return connected;
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

/// A `redis-server` that writes no file, and dies with this object or its thread.
class RedisServer {
 public:
  explicit RedisServer(std::vector<std::string> options = {}) {
    port_.share();
    options.insert(options.begin(), {"redis-server", "--bind", "127.0.0.1", "--port", port(),
                                     "--save", "", "--logfile", "/dev/null"});
    std::vector<char*> words;
    words.reserve(options.size() + 1);
    for (std::string& option : options) words.push_back(option.data());
    words.push_back(nullptr);
    process_ = ::fork();
    if (process_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::execvp(words[0], words.data());
      ::_exit(127);
    }
    while (!port_.answers()) {
      if (::waitpid(process_, nullptr, WNOHANG) != 0) {
        throw std::runtime_error("redis-server did not start; is it installed?");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer() {
    signal(SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  [[nodiscard]] std::string port() const { return port_.number(); }
  [[nodiscard]] std::string url() const { return "redis://127.0.0.1:" + port(); }
  void signal(int number) const { ::kill(process_, number); }

 private:
  LoopbackPort port_;
  pid_t process_ = 0;
};

}  // namespace kernary::bench
