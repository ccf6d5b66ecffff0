#include "cache/remote/address.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using remote::Address;

TEST(RemoteAddress, HasEveryPartOfAUrl) {
  const Address full = Address::parse(
      " valkey://ci:p%40ss@cache.example:7000/3?read_only&expiry=7d&timeout=250ms&retry=5s\n");
  EXPECT_EQ(full.user, "ci");
  EXPECT_EQ(full.password, "p@ss");
  EXPECT_EQ(full.name(), "redis://cache.example:7000/3");
  EXPECT_TRUE(full.read_only);
  EXPECT_EQ(full.expiry.count(), 604'800'000);
  EXPECT_EQ(full.timeout.count(), 250);
  EXPECT_EQ(full.retry.count(), 5000);
  EXPECT_EQ(Address::parse("redis://[::1]/").name(), "redis://[::1]:6379");
  EXPECT_FALSE(Address::parse("redis://host?read_only=false").read_only);
}

TEST(RemoteAddress, MayNameTlsOrAUnixSocket) {
  const Address tls = Address::parse("valkeys://host?cacert=a%20b.pem&cert=c.pem&key=k.pem");
  EXPECT_EQ(tls.name(), "rediss://host:6379");
  EXPECT_THAT((std::array{tls.authorities_file, tls.certificate_file, tls.key_file}),
              ElementsAre("a b.pem", "c.pem", "k.pem"));
  const Address local = Address::parse("unix://ci:p@ss@/run/redis@1/s.sock?db=2");
  EXPECT_EQ(local.password, "p@ss");
  EXPECT_EQ(local.name(), "unix:///run/redis@1/s.sock?db=2");
}

TEST(RemoteAddress, TakesAPasswordAsItWasPasted) {
  for (const std::string password : {"a/b?c", "a@b:c", "100%", "%zz#&"}) {
    EXPECT_EQ(Address::parse("redis://:" + password + "@host").password, password);
  }
  EXPECT_EQ(Address::parse("redis://alone@host").password, "alone");
}

TEST(RemoteAddress, NamesEachMistakeAndNeverThePassword) {
  for (const auto& [url, cause] : std::map<std::string, std::string>{
           {"http://:hunter2@host", "[[USER]:PASSWORD@]HOST"},
           {":hunter2@host", "[[USER]:PASSWORD@]HOST"},
           {"redis://:hunter2@host?cacert=ca.pem", "rediss://"},
           {"rediss://:hunter2@host?key=key.pem", "needs the option cert"},
           {"unix://:hunter2@redis.sock", "absolute path"},
           {"unix://:hunter2@/" + std::string(200, 'x'), "107 bytes"},
           {"redis://:hunter2@", "host"},
           {"redis://:hunter2", "port"},
           {"redis://:hunter2@host:70000", "port"},
           {"redis://:hunter2@host/first", "database"},
           {"redis://host?password=hunter2", "unknown option"},
           {"redis://:hunter2@host?read_only=maybe", "true or false"},
           {"redis://:hunter2@host?expiry=soon", "expiry"},
           {"redis://:hunter2@host?timeout=0s", "timeout"}}) {
    EXPECT_THAT([&] { Address::parse(url); },
                ::testing::ThrowsMessage<Error>(AllOf(HasSubstr(cause), Not(HasSubstr("hunter2")))))
        << url;
  }
}

}  // namespace
}  // namespace kernary::test
