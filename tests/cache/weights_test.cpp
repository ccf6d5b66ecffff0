#include <random>

#include "cache/store/bundle_writer.h"
#include "cache/store/cache_folder.h"
#include "tests/support/processes.h"
#include "tests/support/rows.h"

namespace kernary::test {
namespace {

using Check = MappedWeights::Check;

class WeightsFiles : public Sandbox {
 protected:
  static std::string random_bytes(std::size_t count, unsigned seed = 1) {
    std::mt19937 random(seed);
    std::string bytes(count, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    return bytes;
  }

  /// In pieces that are no multiple of a chunk or a page.
  static ByteSource source_of(std::string_view bytes) {
    return [bytes](const ByteSink& sink) {
      for (std::size_t at = 0; at < bytes.size(); at += 70'001) sink(bytes.substr(at, 70'001));
    };
  }

  static void replace(const fs::path& file, const std::string& content) {
    fs::remove(file);
    write(file, content);
  }

  const std::string bytes = random_bytes((2 << 20) + 5);
};

TEST_F(WeightsFiles, AreNamedByTheDigestThatTheManualDescribes) {
  // From Python's hashlib.
  EXPECT_EQ(write_weights("", "key", source_of(std::string((1 << 20) + 1, 'w'))).digest,
            "ba0755d84edcefa60e9cc3a8cf8481b5394a0a84358e42234af269c9d35f63cf");
}

TEST_F(WeightsFiles, MapAsTheyWereWritten) {
  const WeightsRecord record = write_weights("", "key", source_of(bytes));
  EXPECT_THAT(names_in("."), ElementsAre(record.digest + ".safetensors"));
  for (const Check check : {Check::checksum, Check::digest}) {
    EXPECT_TRUE(MappedWeights(weights_file_name(record), record, check).bytes() == bytes);
  }
}

TEST_F(WeightsFiles, AnyFaultIsAnErrorThatNamesTheFile) {
  const WeightsRecord record = write_weights("", "key", source_of(bytes));
  const std::string file = weights_file_name(record);
  const auto expect_refusal = [&](const char* cause) {
    for (const Check check : {Check::checksum, Check::digest}) {
      EXPECT_THAT([&] { MappedWeights(file, record, check); }, Fails(file, cause));
    }
  };
  for (const std::size_t at : {std::size_t{0}, std::size_t{1} << 20, bytes.size() - 1}) {
    std::string changed = bytes;
    changed[at] ^= 1;
    replace(file, changed);
    expect_refusal("damaged");
  }
  replace(file, bytes.substr(1 << 20, 1 << 20) + bytes.substr(0, 1 << 20) + bytes.substr(2 << 20));
  expect_refusal("damaged");
  replace(file, bytes.substr(1));
  expect_refusal("cut off");
  fs::remove(file);
  expect_refusal("missing");
}

TEST_F(WeightsFiles, AFailedWriteLeavesNothing) {
  const auto failing = [](const ByteSink& sink) {
    sink("half");
    throw Error("the source has gone");
  };
  EXPECT_THAT([&] { write_weights("", "key", failing); }, Fails("has gone"));
  EXPECT_THAT(names_in("."), IsEmpty());
}

TEST_F(WeightsFiles, TheirRecordIsUnderTheBundlesSignature) {
  const SecretKey key = SecretKey::generate();
  write_bundle("bundle",
               {.entries = {{.op = "model", .weights = "key"}},
                .weights = {{"key", write_weights("", "key", source_of(bytes))}}},
               key);
  const Trust trust = Trust().with(key);
  EXPECT_EQ(Store::open_bundle("bundle", trust)->weights("key").value().bytes, bytes.size());
  execute_sql("bundle", "UPDATE weights SET digest = 'another'");
  EXPECT_THROW(Store::open_bundle("bundle", trust)->weights("key"), Untrusted);
  EXPECT_TRUE(Store::open_bundle("bundle")->weights("key").value().damaged);
}

TEST_F(WeightsFiles, ACacheCountsThemTowardsItsCap) {
  LocalCache cache("cache", 3'000'000);
  const MappedWeights first = cache.insert_weights("first", source_of(bytes));
  cache.insert_weights("second", source_of(random_bytes(bytes.size(), 2)));
  EXPECT_FALSE(cache.weights("first"));
  EXPECT_TRUE(LocalCache("cache").weights("second"));
  EXPECT_EQ(names_in(weights_folder_of(cache_file)).size(), 1);
  EXPECT_TRUE(first.bytes() == bytes) << "what is mapped outlives its file";
  cache.clear();
  EXPECT_FALSE(fs::exists(weights_folder_of(cache_file)));
}

TEST_F(WeightsFiles, ACacheReplacesThemIfTheyAreDamaged) {
  LocalCache cache("cache");
  cache.insert_weights("key", source_of(bytes));
  const fs::path folder = weights_folder_of(cache_file);
  replace(folder / names_in(folder).at(0), random_bytes(bytes.size(), 2));
  EXPECT_THAT(warnings_of([&] { EXPECT_FALSE(cache.weights("key")); }),
              ElementsAre(HasSubstr("damaged")));
  cache.insert_weights("key", source_of(bytes));
  EXPECT_TRUE(cache.weights("key").value().bytes() == bytes);
}

TEST_F(WeightsFiles, StayInMemoryIfTheCacheCannotBeWritten) {
  write("file", "");
  LocalCache cache("file/cache");
  EXPECT_THAT(warnings_of([&] {
                EXPECT_TRUE(cache.insert_weights("key", source_of(bytes)).bytes() == bytes);
              }),
              ElementsAre(HasSubstr("in memory only")));
}

}  // namespace
}  // namespace kernary::test
