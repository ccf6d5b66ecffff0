#include <poll.h>

#include <thread>

#include "cache/base/files.h"
#include "cache/remote/values.h"
#include "tests/support/fleet.h"
#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

/// Answers whatever it is sent with some bytes and then silence, or with a trickle that never ends.
class WrongServer {
 public:
  explicit WrongServer(std::string answer) : answer_(std::move(answer)) {
    ::listen(port_.socket(), 16);
    thread_ = std::jthread([this] { serve(); });
  }
  WrongServer(const WrongServer&) = delete;
  WrongServer& operator=(const WrongServer&) = delete;
  ~WrongServer() { ::shutdown(port_.socket(), SHUT_RDWR); }

  [[nodiscard]] std::string url() const {
    return "redis://:hunter2@127.0.0.1:" + port_.number() + "?timeout=200ms";
  }
  [[nodiscard]] int connections() const { return connections_; }

 private:
  void serve() {
    while (const Descriptor client{::accept4(port_.socket(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      ++connections_;
      if (answer_ == "close") continue;
      ::send(client.get(), answer_.data(), answer_.size(), MSG_NOSIGNAL);
      while (answer_.starts_with('$') && ::send(client.get(), "x", 1, MSG_NOSIGNAL) == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
      for (char byte = 0; ::recv(client.get(), &byte, 1, 0) == 1;) {
      }
    }
  }

  bench::LoopbackPort port_;
  std::string answer_;
  std::atomic<int> connections_ = 0;
  std::jthread thread_;
};

/// Passes each connection on to a port of loopback.
class Proxy {
 public:
  explicit Proxy(const std::string& port) : destination_(std::stoi(port)) {
    ::listen(port_.socket(), 16);
    thread_ = std::jthread([this] { serve(); });
  }
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() { ::shutdown(port_.socket(), SHUT_RDWR); }

  [[nodiscard]] std::string url() const { return "redis://127.0.0.1:" + port_.number(); }
  /// For new connections only.
  void lead_to(const std::string& port) { destination_ = std::stoi(port); }
  /// Those that are open stay so, but carry nothing more.
  void forget_connections() { ++epoch_; }

 private:
  void serve() {
    std::vector<std::jthread> relays;
    while (Descriptor client{::accept4(port_.socket(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      relays.emplace_back(
          [this, near = std::move(client)](const std::stop_token& stop) { relay(near, stop); });
    }
  }

  void relay(const Descriptor& near, const std::stop_token& stop) {
    const int born = epoch_;
    const Descriptor far(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(destination_);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (::connect(far.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return;
    std::array<pollfd, 2> ends = {{{near.get(), POLLIN, 0}, {far.get(), POLLIN, 0}}};
    std::array<char, 4096> bytes{};
    while (!stop.stop_requested()) {
      if (::poll(ends.data(), ends.size(), 20) <= 0) continue;
      const std::size_t from = ends[0].revents != 0 ? 0 : 1;
      const ssize_t count = ::recv(ends[from].fd, bytes.data(), bytes.size(), 0);
      if (count <= 0) return;
      if (born == epoch_) ::send(ends[1 - from].fd, bytes.data(), count, MSG_NOSIGNAL);
    }
  }

  bench::LoopbackPort port_;
  std::atomic<int> destination_;
  std::atomic<int> epoch_ = 0;
  std::jthread thread_;
};

/// Makes three misses, checks their values, and gives what was warned of.
std::string warnings_of_misses(const std::string& url, const std::string& folder) {
  CaptureStderr();
  {
    const Cache cache({.dir = folder, .remote = url});
    const Tensor x = make_tensor(DType::f32, {1, -2, 3});
    EXPECT_THAT(values_of(cache.op("neg")(x)), ElementsAre(-1, 2, -3));
    EXPECT_THAT(values_of(cache.op("abs")(x)), ElementsAre(1, 2, 3));
    EXPECT_THAT(values_of(cache.op("neg")(make_tensor(DType::f32, {4}))), ElementsAre(-4));
  }
  return GetCapturedStderr();
}

TEST_F(Fleet, AServerThatIsSlowOrWrongIsTriedOnce) {
  for (const auto& [answer, cause] : std::map<std::string, std::string>{
           {"", "in time"},
           {"$100000\r\n", "in time"},
           {"close", ""},
           {"HTTP/1.1 400 Bad Request\r\n\r\n", "as Redis does"},
           {"*2000000000\r\n", "as Redis does"},
           {"-ERR unknown command 'AUTH', with args beginning with: 'hunter2'\r\n", "password"},
           {"+OK\r\n-LOADING Redis is loading\r\n", "LOADING"},
           {"+OK\r\n-MOVED 1 elsewhere\r\n", "cluster"}}) {
    const WrongServer wrong(answer);
    EXPECT_THAT(warnings_of_misses(wrong.url(), new_machine()),
                AllOf(OneWarning("127.0.0.1", cause), Not(HasSubstr("hunter2"))))
        << answer;
    EXPECT_EQ(wrong.connections(), 1) << answer;
  }
}

TEST_F(Fleet, AServerThatIsDownCostsOneWarning) {
  const bench::LoopbackPort closed;
  EXPECT_THAT(warnings_of_misses("redis://127.0.0.1:" + closed.number(), new_machine()),
              OneWarning("refused"));
  const auto is_well = [](const std::string& remote) {
    return kernary({"doctor", "--json", "--remote", remote}).json().at("checks").back().at("ok");
  };
  EXPECT_EQ(is_well("redis://127.0.0.1:" + closed.number()), false);
  EXPECT_EQ(is_well(url()), true);
}

TEST_F(Fleet, AServerThatComesBackIsUsedAgain) {
  run_on(url());
  const Cache cache({.dir = new_machine(), .remote = server.url() + "?timeout=1s&retry=1ms"});
  CaptureStderr();
  server.signal(SIGSTOP);
  EXPECT_FALSE(cache.explain(neg_call).hit);
  server.signal(SIGCONT);
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  EXPECT_TRUE(cache.explain(neg_call).hit);
  EXPECT_THAT(GetCapturedStderr(), OneWarning("in time"));
}

TEST_F(Fleet, ADroppedIdleConnectionIsNoOutage) {
  run_on(url());
  const Cache cache({.dir = new_machine(), .remote = url()});
  ASSERT_TRUE(cache.explain(neg_call).hit);
  ASSERT_NE(redis({"CLIENT", "KILL", "TYPE", "normal"}), "0");
  EXPECT_TRUE(cache.explain(neg_call).hit);
}

TEST_F(Fleet, AServerThatTakesNoWritesStillServes) {
  run_on(url(), {}, "abs(f32[3])");
  ASSERT_EQ(redis({"ACL", "SETUSER", "reader", "on", ">pw", "~*", "+get"}), "OK");
  CaptureStderr();
  const Cache cache(
      {.dir = new_machine(), .remote = "redis://reader:pw@localhost:" + server.port()});
  cache.preload(neg_call);
  cache.preload("abs(f32[3])");
  EXPECT_THAT(GetCapturedStderr(), OneWarning("not uploading", "NOPERM"));
  EXPECT_EQ(cache.stats().compiles, 1);
}

TEST_F(Fleet, AUserWithNoPasswordLogsIn) {
  const bench::RedisServer locked(
      {"--user", "default", "off", "--user", "ci", "on", "nopass", "~kernary:*", "+@all"});
  const std::string remote = "redis://ci:@127.0.0.1:" + locked.port() + "?timeout=60s";
  EXPECT_EQ(run_on(remote).err, "");
  EXPECT_EQ(status_of(run_on(remote)), "hit");
}

TEST_F(Fleet, AConnectionToADemotedServerIsReplaced) {
  const bench::RedisServer promoted;
  Proxy name_of_the_primary(server.port());
  const Cache cache({.dir = new_machine(), .remote = name_of_the_primary.url() + "?timeout=60s"});
  cache.preload("abs(f32[2])");
  cache.wait();
  ASSERT_EQ(redis({"REPLICAOF", "127.0.0.1", promoted.port()}), "OK");
  name_of_the_primary.lead_to(promoted.port());
  EXPECT_THAT(warnings_of([&] { cache.preload(neg_call); }), IsEmpty());
  EXPECT_EQ(status_of(run_on(promoted.url() + "?timeout=60s")), "hit");
}

TEST_F(Fleet, AConnectionThatTheNetworkHasForgottenIsReplaced) {
  run_on(url());
  Proxy nat(server.port());
  const Cache cache({.dir = new_machine(), .remote = nat.url() + "?timeout=2s"});
  ASSERT_TRUE(cache.explain(neg_call).hit);
  nat.forget_connections();
  EXPECT_THAT(warnings_of([&] { EXPECT_TRUE(cache.explain(neg_call).hit); }), IsEmpty());
}

TEST_F(Fleet, APasswordLogsInAndIsNeverPrinted) {
  const bench::RedisServer locked({"--requirepass", "hunter2"});
  const std::string host = "127.0.0.1:" + locked.port() + "/2?timeout=60s";
  run_on("redis://:hunter2@" + host);
  const Output hit = run_on("redis://:hunter2@" + host, {"--log"});
  EXPECT_EQ(status_of(hit), "hit");
  EXPECT_THAT(run_on("redis://127.0.0.1:" + locked.port()).err, OneWarning("needs a password"));
  const Output wrong = run_on("redis://:hunter23@" + host);
  EXPECT_THAT(wrong.err, OneWarning("refused the user or the password"));

  const std::string secret = "redis://:hunter2@" + host;
  EXPECT_THAT([&] { Cache({.bundles = {secret}}); }, Fails("redis://***@127.0.0.1"));
  for (const Output& output :
       {hit, wrong, kernary({"doctor", "--remote", secret}), kernary({"--remote=" + secret, "ls"}),
        kernary({"ls", "a", secret, "--json"}), kernary({"run", neg_call, "--bundle", secret}),
        kernary({"stats", "--cache", secret})}) {
    EXPECT_THAT(output.out + output.err, AllOf(Not(IsEmpty()), Not(HasSubstr("hunter2"))));
  }
}

TEST_F(Fleet, DamagedValuesAreNeverRunAndAreReplaced) {
  ASSERT_EQ(warnings_of_misses(url(), new_machine()), "");
  for (const char* kind : {"artifact", "*"}) {
    for (const std::string& key : keys_of(kind)) {
      std::string value = redis({"GET", key});
      value[value.size() * 3 / 4] ^= 1;
      ASSERT_EQ(redis({"SET", key, value}), "OK");
    }
    EXPECT_THAT(warnings_of_misses(url(), new_machine()), OneWarning("damaged"));
    EXPECT_EQ(warnings_of_misses(url(), new_machine()), "");
  }
  for (const std::string& key : keys_of("*")) {
    ASSERT_EQ(redis({"DEL", key}), "1");
    ASSERT_EQ(redis({"LPUSH", key, "a list"}), "1");
  }
  EXPECT_EQ(warnings_of_misses(url(), new_machine()), "");
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Fleet, AValueUnderAnothersKeyIsNotUsed) {
  ASSERT_EQ(warnings_of_misses(url(), new_machine()), "");
  for (const char* kind : {"artifact", "entry"}) {
    const std::vector<std::string> keys = keys_of(kind);
    const std::string first = redis({"GET", keys.at(0)});
    for (const std::string& key : keys) ASSERT_EQ(redis({"SET", key, first}), "OK");
    EXPECT_EQ(warnings_of_misses(url(), new_machine()), "");
  }
}

TEST(RemoteValue, IsRefusedIfCutOrChangedAnywhere) {
  const Entry entry{.op = "neg", .key = {1, -2, 3}, .guard = "neg(f32[3])", .revision = 4};
  const std::string value = remote::pack(entry, SecretKey::generate());
  EXPECT_EQ(remote::unpack<Entry>(value, {}, "it").key, entry.key);
  EXPECT_THROW(remote::unpack<Artifact>(value, {}, "it"), Error);
  for (std::size_t i = 0; i < value.size(); ++i) {
    std::string changed = value;
    changed[i] ^= 0x40;
    EXPECT_THROW(remote::unpack<Entry>(changed, {}, "it"), Error) << i;
    EXPECT_THROW(remote::unpack<Entry>(value.substr(0, i), {}, "it"), Error) << i;
  }
}

}  // namespace
}  // namespace kernary::test
