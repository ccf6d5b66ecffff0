#include "tests/support/fleet.h"
#include "tests/support/processes.h"

namespace kernary::test {
namespace {

/// A server that also takes TLS, with a certificate that is its own authority.
class Tls : public Fleet {
 protected:
  static void make_certificate(const std::string& name, const std::string& subject) {
    const Output made =
        spawn({"/usr/bin/env", "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
               "/CN=" + name, "-addext", "subjectAltName=" + subject, "-keyout", name + ".key",
               "-out", name + ".pem"});
    ASSERT_EQ(made.status, 0) << made.err;
  }

  void serve(const std::string& subject, const std::string& asks_for_a_certificate = "no") {
    make_certificate("server", subject);
    make_certificate("client", "DNS:client");
    port_.share();
    ASSERT_EQ(redis({"CONFIG", "SET", "tls-cert-file", root() / "server.pem", "tls-key-file",
                     root() / "server.key", "tls-ca-cert-file", root() / "client.pem",
                     "tls-auth-clients", asks_for_a_certificate, "tls-port", port_.number()}),
              "OK");
  }

  [[nodiscard]] std::string tls_url(const std::string& host, const std::string& options) const {
    return "rediss://" + host + ":" + port_.number() + "?timeout=60s&" + options;
  }

 private:
  bench::LoopbackPort port_;
};

TEST_F(Tls, CarriesUploadsAndHits) {
  serve("DNS:localhost,IP:127.0.0.1");
  EXPECT_EQ(run_on(tls_url("localhost", "cacert=server.pem")).err, "");
  EXPECT_EQ(status_of(run_on(tls_url("127.0.0.1", "cacert=server.pem"))), "hit");
  set_env("SSL_CERT_FILE", "server.pem");
  EXPECT_EQ(status_of(run_on(tls_url("localhost", ""))), "hit");
}

TEST_F(Tls, CarriesAValueOfManyRecords) {
  serve("IP:127.0.0.1");
  const auto deadline = remote::Deadline::clock::now() + std::chrono::minutes(1);
  remote::Connection connection(remote::Address::parse(tls_url("127.0.0.1", "cacert=server.pem")),
                                deadline);
  const std::string value(1'000'003, 'v');
  const std::vector<remote::Command> commands = {{"SET", "key", value}, {"GET", "key"}};
  EXPECT_TRUE(connection.exchange(commands, deadline).back().value == value);
}

TEST_F(Tls, RefusesAnUnknownAuthorityOrAnotherHost) {
  serve("DNS:other.example");
  for (const auto& [remote, cause] : std::map<std::string, std::string>{
           {tls_url("localhost", ""), "self-signed"},
           {tls_url("localhost", "cacert=client.pem"), "certificate is refused"},
           {tls_url("localhost", "cacert=server.pem"), "hostname mismatch"},
           {tls_url("127.0.0.1", "cacert=server.pem"), "IP address mismatch"},
           {tls_url("localhost", "cacert=missing.pem"), "missing.pem"}}) {
    EXPECT_THAT(run_on(remote).err, OneWarning(cause)) << remote;
  }
  EXPECT_THAT(keys_of("*"), IsEmpty());
}

TEST_F(Tls, ShowsAClientCertificate) {
  serve("DNS:localhost", "yes");
  EXPECT_THAT(run_on(tls_url("localhost", "cacert=server.pem")).err, OneWarning("going on"));
  const std::string known =
      tls_url("localhost", "cacert=server.pem&cert=client.pem&key=client.key");
  EXPECT_EQ(run_on(known).err, "");
  EXPECT_EQ(status_of(run_on(known)), "hit");
}

TEST_F(Fleet, AServerMayBeOnAUnixSocket) {
  const std::string path = root() / "redis.sock";
  const bench::RedisServer local({"--unixsocket", path, "--requirepass", "hunter2"});
  const std::string remote = "unix://:hunter2@" + path + "?db=3&timeout=60s";
  await([&] { return fs::exists(path); });
  EXPECT_EQ(run_on(remote).err, "");
  EXPECT_EQ(status_of(run_on(remote)), "hit");
  EXPECT_EQ(status_of(run_on("redis://:hunter2@127.0.0.1:" + local.port() + "/3?timeout=60s")),
            "hit");
  EXPECT_THAT(run_on("unix://" + path + ".gone").err, OneWarning("No such file"));
  EXPECT_THAT(kernary({"stats", "--cache", remote}).err, Not(HasSubstr("hunter2")));
}

}  // namespace
}  // namespace kernary::test
