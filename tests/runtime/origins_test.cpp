// What a run with no key takes in must never be run under a trusted key, or be signed.

#include "cache/store/signing.h"
#include "tests/support/fleet.h"
#include "tests/support/processes.h"

namespace kernary::test {
namespace {

class Origins : public Fleet {
 protected:
  static constexpr const char* call = "neg(i32[3])";  // As in `compiles_to_negate`.

  static bool hits_under(const std::string& key) {
    return Cache({.dir = "mine", .trust = {key}}).explain(call).hit;
  }

  const SecretKey key = SecretKey::generate();
  const std::string secret = key.text();
  const std::string trusted = key.public_key().text();
};

TEST_F(Origins, ARemoteNeedsAKeyOrConsent) {
  set_env("KERNARY_ALLOW_UNSIGNED", std::nullopt);
  EXPECT_THAT([&] { Cache({.remote = url()}); }, Fails<Untrusted>("KERNARY_ALLOW_UNSIGNED=1"));
  EXPECT_NO_THROW(Cache({.remote = url(), .allow_unsigned = true}));
  EXPECT_NO_THROW(Cache({.remote = url(), .trust = {trusted}}));
  EXPECT_NO_THROW(Cache({.remote = url(), .sign = secret}));
  set_env("KERNARY_ALLOW_UNSIGNED", "perhaps");
  EXPECT_THAT([&] { Cache({.remote = url()}); }, Fails("must be 1 or 0"));
}

TEST_F(Origins, ATrustedKeyOverridesConsent) {
  run_on(url(), {}, call);
  const Cache cache({.remote = url(), .trust = {trusted}, .allow_unsigned = true});
  EXPECT_THAT(warnings_of([&] { EXPECT_FALSE(cache.explain(call).hit); }),
              ElementsAre(HasSubstr("unsigned")));
}

TEST_F(Origins, WhatCameFromAnUnsignedRemoteIsBuiltAgainUnderAKey) {
  run_on(url(), {}, call);
  ASSERT_EQ(compiles_to_negate({.dir = "mine", .remote = url()}), 0);
  EXPECT_TRUE(Cache({.dir = "mine"}).explain(call).hit);
  EXPECT_FALSE(hits_under(trusted));
  EXPECT_EQ(compiles_to_negate({.dir = "mine", .trust = {trusted}}), 1);
  EXPECT_TRUE(hits_under(trusted));
}

TEST_F(Origins, WhatCameFromAnUnsignedBundleIsBuiltAgainUnderAKey) {
  ASSERT_EQ(compiles_to_negate({.dir = "mine", .bundles = {bundle("neg(i32[7])")}}), 0);
  EXPECT_FALSE(hits_under(trusted));
  EXPECT_EQ(compiles_to_negate({.dir = "mine", .trust = {trusted}}), 1);
}

TEST_F(Origins, ASignerSignsNothingThatAKeylessRunTookIn) {
  run_on(url(), {}, call);
  ASSERT_EQ(compiles_to_negate({.dir = "mine", .remote = url()}), 0);
  ASSERT_EQ(redis({"FLUSHALL"}), "OK");
  fs::copy("mine", "mine too");
  EXPECT_EQ(compiles_to_negate({.dir = "mine", .remote = url(), .sign = secret}), 1);
  write("calls.txt", call);
  EXPECT_EQ(kernary({"precompile", "calls.txt", "-o", "signed", "--cache", "mine too", "--sign",
                     secret, "--json"})
                .json()["compiles"],
            1);
}

TEST_F(Origins, WhatOneKeyVouchedForIsUsedOnlyUnderThatKey) {
  run_on(url(), {"--sign", secret}, call);
  ASSERT_EQ(compiles_to_negate({.dir = "mine", .remote = url(), .trust = {trusted}}), 0);
  EXPECT_TRUE(hits_under(trusted));
  EXPECT_FALSE(hits_under(SecretKey::generate().public_key().text()));
}

TEST_F(Origins, WhatWasCompiledHereIsTrusted) {
  ASSERT_EQ(compiles_to_negate({.dir = "mine", .remote = url()}), 1);
  EXPECT_TRUE(hits_under(trusted));
}

}  // namespace
}  // namespace kernary::test
