#include "cache/store/signing.h"

#include "cache/remote/values.h"
#include "cache/store/store.h"
#include "cache/store/tables.h"
#include "tests/support/fleet.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

TEST(Ed25519, GivesTheFirstVectorOfRfc8032) {
  const auto key = SecretKey::read(
      "kernary-secret-9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60");
  EXPECT_EQ(key.public_key().text(),
            "kernary-public-d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a");
  EXPECT_TRUE(key.sign("").substr(32).starts_with({"\xe5\x56\x43\x00\xc3\x60\xac\x72", 8}));
  EXPECT_EQ(signer_of("", key.sign("")), key.public_key());
  EXPECT_EQ(signer_of("x", key.sign("")), std::nullopt);
}

class Signing : public Fleet {
 protected:
  Signing() {
    kernary({"keygen", "ours"});
    kernary({"keygen", "theirs"});
    write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return 3 * x; }");
  }

  static fs::path signed_bundle(const fs::path& name, const std::string& key = "ours.key") {
    return bundle("f(f32[N])\nneg(f32[N])", name, {"--kernels", "f.cpp", "--sign", key});
  }
  static Cache trusting(const fs::path& bundle) {
    return Cache({.bundles = {bundle}, .on_miss = OnMiss::error, .trust = {"ours.pub"}});
  }
  /// Writes a row with a sound checksum, as anyone can who has the file.
  template <class Record>
  static void forge(const fs::path& file, const std::string& removal, const Record& record) {
    sqlite::Database database(file, sqlite::Database::Mode::existing);
    database.execute(removal);
    tables::write(database, record);
  }

  Tensor x = make_tensor(DType::f32, {1, 2});
};

TEST_F(Signing, KeygenKeepsTheSecretPrivateAndOverwritesNothing) {
  EXPECT_EQ(fs::status("ours.key").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const std::string before = read("ours.key");
  EXPECT_NE(before, read("theirs.key"));
  EXPECT_THAT(kernary({"keygen", "ours"}).err, HasSubstr("never overwritten"));
  EXPECT_EQ(read("ours.key"), before);
  write("half.pub", "mine");
  EXPECT_EQ(kernary({"keygen", "half"}).status, 2);
  EXPECT_FALSE(fs::exists("half.key"));
}

TEST_F(Signing, AKeyIsAFileOrItsTextAndAWrongOneIsNeverQuoted) {
  const std::string text = read("ours.pub");
  write("saved.pub", "\xEF\xBB\xBF  " + text.substr(0, text.size() - 1) + " \r\n\r\n");
  EXPECT_EQ(PublicKey::read("saved.pub"), PublicKey::read(text));
  const std::string secret = read("ours.key");
  for (const std::string& given : {std::string("ours.key"), secret}) {
    EXPECT_THAT([&] { PublicKey::read(given); },
                ::testing::ThrowsMessage<Error>(
                    AllOf(HasSubstr("is a secret key"), Not(HasSubstr(secret.substr(20, 8))))));
  }
  EXPECT_THAT([&] { SecretKey::read("ours.pub"); }, Fails("is a public key"));
  EXPECT_THAT([&] { PublicKey::read(text.substr(0, 40)); }, Fails("64 hex digits"));
  EXPECT_THAT([&] { Cache({.trust = {""}}); }, Fails("empty"));
  EXPECT_THAT([&] { Cache({.trust = {"missing.pub"}}); }, Fails("missing.pub"));
  EXPECT_EQ(kernary({"precompile", "x", "-o", "y", "--sign", ""}).status, 2);
}

TEST_F(Signing, ASecretInTheWrongPlaceIsNeverPrintedOrOverwritten) {
  const std::string secret = SecretKey::read("ours.key").text();
  const std::string digits = secret.substr(secret.size() - 64);
  for (const auto& words : std::vector<std::vector<std::string>>{
           {"run", neg_call, "--sign", '"' + secret + '"'},
           {"run", neg_call, "--sign", digits},
           {"run", neg_call, "--sing", secret, "--json"},
           {"precompile", "ours.key", "-o", "out"},
           {"merge", bundle("neg(f32[N])"), "-o", "ours.key", "--sign", "ours.key"}}) {
    const Output output = kernary(words);
    EXPECT_EQ(output.status, 2) << words.back();
    EXPECT_THAT(output.out + output.err, Not(HasSubstr(digits.substr(30, 12))));
  }
  EXPECT_EQ(SecretKey::read("ours.key").text(), secret);
  for (const char* name : {"KERNARY_TRUST", "KERNARY_SIGN"}) {
    set_env(name, "");
    EXPECT_THAT(kernary({"merge", "test.kbundle", "-o", "out"}).err, HasSubstr("is empty"));
    set_env(name, std::nullopt);
  }
}

TEST_F(Signing, ABundleThatLacksADeclarationDoesNotOpen) {
  execute_sql(signed_bundle("good"), "DELETE FROM ops WHERE name = 'f'");
  EXPECT_THAT([&] { trusting("good"); }, Fails("altered"));
}

TEST_F(Signing, ASignerNeitherSignsAnUncheckedBundlesCodeNorTakesAwayATrustedSignature) {
  const std::string unchecked = bundle("neg(f32[7])");
  EXPECT_EQ(status_of(run_on(url(), {"--sign", "ours.key", "--bundle", unchecked})), "compiled");
  EXPECT_EQ(
      status_of(run_on(url(), {"--sign", "theirs.key", "--trust", "ours.pub"}, "neg(f32[4])")),
      "reused");
  EXPECT_EQ(status_of(run_on(url(), {"--trust", "ours.pub"})), "hit");
}

TEST_F(Signing, OnlyABundleFromATrustedKeyOpens) {
  EXPECT_THAT(values_of(trusting(signed_bundle("good")).op("f")(x)), ElementsAre(3, 6));
  EXPECT_THAT([&] { trusting(bundle("neg(f32[N])")); }, Fails("unsigned"));
  EXPECT_THAT([&] { trusting(signed_bundle("other", "theirs.key")); }, Fails("not trusted"));
  EXPECT_EQ(
      kernary({"match", neg_call, neg_call, "--bundle", "other", "--trust", "ours.pub"}).status, 2);
  EXPECT_TRUE(Cache({.bundles = {"other"}}).explain("f(f32[2])").hit);

  const std::string bytes = read("other");
  const CacheOptions embedded{.embedded_bundles = {std::as_bytes(std::span(bytes))}};
  set_env("KERNARY_TRUST", "ours.pub");
  EXPECT_THAT([&] { Cache{embedded}; }, Fails("embedded bundle 1", "not trusted"));
  set_env("KERNARY_TRUST", "ours.pub:theirs.pub");
  EXPECT_TRUE(Cache(embedded).explain("f(f32[2])").hit);
}

TEST_F(Signing, VerifyNamesTheSignerAndSaysNoToAnyOther) {
  signed_bundle("good");
  EXPECT_EQ(kernary({"verify", "good", "--json"}).json()["signer"],
            PublicKey::read("ours.pub").text());
  EXPECT_EQ(kernary({"verify", "good", "--trust", "ours.pub"}).status, 0);
  EXPECT_EQ(kernary({"verify", "good", "--trust", "theirs.pub"}).status, 1);
  EXPECT_EQ(kernary({"verify", bundle("neg(f32[N])"), "--trust", "ours.pub"}).status, 1);
  execute_sql("good", "DELETE FROM entries WHERE op = 'neg'");
  EXPECT_EQ(kernary({"verify", "good"}).status, 1);
}

TEST_F(Signing, AForgedRowOfAnyKindIsRefused) {
  const auto good = Store::open_bundle(signed_bundle("good"), {});
  const Entry f = good->entries_of("f", 1).at(0);
  const Entry neg = good->entries_of("neg", 1).at(0);
  const auto refused = [&](const std::string& removal, const auto& record) {
    write("forged", read("good"));
    forge("forged", removal, record);
    EXPECT_THAT([&] { trusting("forged").op("f")(x); }, Fails("altered")) << removal;
    EXPECT_EQ(kernary({"verify", "forged"}).status, 1);
    EXPECT_EQ(kernary({"merge", "forged", "-o", "laundered", "--sign", "ours.key"}).status, 2);
  };
  Entry entry = f;
  entry.artifact = neg.artifact;
  refused("DELETE FROM entries WHERE op = 'f'", entry);
  Artifact artifact = good->artifact(neg.artifact).value();
  artifact.key = f.artifact;
  refused("", artifact);
  OpRecord op = good->op("f").value();
  op.declarations = "elementwise f(Tensor y)";
  refused("", op);
}

TEST_F(Signing, ARowThatChangesAfterOpeningIsRefused) {
  std::string bytes = read(signed_bundle("good"));
  const auto good = Store::open_bundle("good", {});
  Artifact artifact = good->artifact(good->entries_of("f", 1).at(0).artifact).value();
  artifact.image.back() ^= 1;
  write("forged", bytes);
  forge("forged", "", artifact);
  // The file is written in place, after its signature was checked and before the code is read.
  write("live", bytes);
  const Op f = trusting("live").op("f");
  write("live", read("forged"));
  EXPECT_THROW(f(x), Error);
}

TEST_F(Signing, NoFlippedByteGivesAWrongValue) {
  const std::string good = read(signed_bundle("good"));
  int refusals = 0;
  for (std::size_t at = 0; at < good.size(); at += 23) {
    std::string bytes = good;
    bytes[at] ^= 0x10;
    try {
      const Cache cache({.embedded_bundles = {std::as_bytes(std::span(bytes))},
                         .on_miss = OnMiss::error,
                         .trust = {"ours.pub"}});
      ASSERT_THAT(values_of(cache.op("f")(x)), ElementsAre(3, 6)) << at;
    } catch (const Error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 20);
}

TEST_F(Signing, MergeChecksItsInputsAndSignsItsOutput) {
  signed_bundle("a", "theirs.key");
  bundle("abs(f32[N])", "b");
  EXPECT_THAT(kernary({"merge", "a", "b", "-o", "all", "--trust", "theirs.pub"}).err,
              HasSubstr("b is refused"));
  ASSERT_EQ(kernary({"merge", "a", "b", "-o", "all", "--sign", "ours.key"}).status, 0);
  EXPECT_THAT(values_of(trusting("all").op("abs")(trusting("all").op("f")(x))), ElementsAre(3, 6));
  ASSERT_EQ(kernary({"merge", "all", "-o", "again", "--sign", "ours.key"}).status, 0);
  EXPECT_EQ(read("again"), read("all"));
}

TEST_F(Signing, ARemoteKernelNeedsATrustedSignature) {
  const std::vector<std::string> trust = {"--trust", "ours.pub"};
  for (const auto& [options, cause] : std::map<std::vector<std::string>, std::string>{
           {{}, "unsigned"}, {{"--sign", "theirs.key"}, "not trusted"}}) {
    run_on(url(), options);
    const Output refusing = run_on(url(), trust);
    EXPECT_EQ(status_of(refusing), "compiled");
    EXPECT_THAT(refusing.err, OneWarning(cause));
  }
  EXPECT_EQ(status_of(run_on(url(), {"--sign", "ours.key"})), "compiled");
  // Neither a machine that only trusts, nor one that knows no key, spoils what is signed.
  EXPECT_EQ(status_of(run_on(url(), trust, "neg(f32[4])")), "reused");
  EXPECT_EQ(status_of(run_on(url(), {}, "neg(f32[5])")), "reused");
  EXPECT_EQ(status_of(run_on(url(), trust)), "hit");
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Signing, ARemoteKernelThatKeepsItsSignatureButNotItsCodeIsRefused) {
  run_on(url(), {"--sign", "ours.key"});
  const std::string key = keys_of("artifact").at(0);
  const std::string value = redis({"GET", key});
  const std::string signature = value.substr(16, signature_bytes);
  std::string body = value.substr(24 + signature_bytes);
  body.back() ^= 1;
  const std::int64_t checksum = Hasher().add(signature).add(body).checksum();
  const std::string forged(Hasher().add(checksum).add(signature).add(body).bytes());
  ASSERT_NO_THROW(remote::unpack<Artifact>(forged, {}, "it"));
  ASSERT_EQ(redis({"SET", key, forged}), "OK");
  const Output output = run_on(url(), {"--trust", "ours.pub"});
  EXPECT_EQ(status_of(output), "compiled");
  EXPECT_THAT(output.err, OneWarning("altered"));
}

}  // namespace
}  // namespace kernary::test
