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
           {"rediss://:hunter2@host", "TLS"},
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
