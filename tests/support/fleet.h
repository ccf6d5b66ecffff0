#pragma once

#include "cache/remote/connection.h"
#include "tests/support/sandbox.h"
#include "tools/bench/redis_server.h"

namespace kernary::test {

/// A Redis server, and machines that share nothing else.
class Fleet : public Sandbox {
 protected:
  static constexpr const char* neg_call = "neg(f32[3])";

  Fleet() { set_env("KERNARY_ALLOW_UNSIGNED", "1"); }

  /// A loaded test machine must not look like an outage.
  [[nodiscard]] std::string url(const std::string& options = "") const {
    return server.url() + "?timeout=60s&" + options;
  }

  /// A folder for a writable cache that nothing has used.
  std::string new_machine() { return "machine-" + std::to_string(++machines_); }

  /// Runs a call on a new machine, and checks that it succeeds.
  Output run_on(const std::string& remote, std::vector<std::string> options = {},
                const std::string& call = neg_call) {
    options.insert(options.begin(),
                   {"run", call, "--json", "--cache", new_machine(), "--remote", remote});
    Output output = kernary(options);
    EXPECT_EQ(output.status, 0) << output.err;
    return output;
  }

  static std::string status_of(const Output& output) { return output.json().value("status", ""); }

  /// The answer to one command, or "" for nil.
  [[nodiscard]] std::string redis(const remote::Command& command) const {
    const auto deadline = remote::Deadline::clock::now() + std::chrono::minutes(1);
    const remote::Reply reply = remote::Connection(remote::Address::parse(server.url()), deadline)
                                    .exchange({&command, 1}, deadline)
                                    .front();
    EXPECT_EQ(reply.error, "") << command.front();
    return reply.value.value_or("");
  }

  /// Of one kind, such as "artifact", or with "*" of all.
  [[nodiscard]] std::vector<std::string> keys_of(const std::string& kind) const {
    std::istringstream listed(
        redis({"EVAL", "return table.concat(redis.call('KEYS', ARGV[1]), ' ')", "0",
               "kernary:*:" + kind + ":*"}));
    return {std::istream_iterator<std::string>(listed), {}};
  }

  bench::RedisServer server;

 private:
  std::atomic<int> machines_ = 0;
};

/// Matches what a command wrote to standard error.
template <class... Parts>
auto OneWarning(const Parts&... parts) {  // NOLINT(readability-identifier-naming): as gmock's.
  return AllOf(::testing::MatchesRegex("kernary: warning: [^\n]*\n"), HasSubstr(parts)...);
}

}  // namespace kernary::test
