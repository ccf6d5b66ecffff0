#include "cache/base/quantities.h"
#include "tests/support/processes.h"
#include "tests/support/rows.h"

namespace kernary::test {
namespace {

using namespace std::chrono_literals;

class Eviction : public Sandbox {
 protected:
  static void fill(int count) {
    LocalCache cache("cache");
    for (int number = 0; number < count; ++number) insert_numbered(cache, number);
  }

  static void age_by_days(int days) {
    const std::string earlier = " SET time = time - 86400000000 * " + std::to_string(days) + ";";
    execute_sql(cache_file, "UPDATE uses" + earlier + "UPDATE last_insert" + earlier);
  }
};

TEST(Quantities, AreReadAsPeopleWriteThem) {
  for (const auto& [text, bytes] : std::map<std::string, std::int64_t>{{"0", 0},
                                                                       {"4096", 4096},
                                                                       {"12B", 12},
                                                                       {"3k", 3000},
                                                                       {"500M", 500'000'000},
                                                                       {" 1.5 gb\r", 1'500'000'000},
                                                                       {"2GiB", 2'147'483'648},
                                                                       {"1Ti", 1LL << 40}}) {
    EXPECT_EQ(parse_size(text, "size"), bytes) << text;
  }
  EXPECT_GT(parse_size("99999999999999999999T", "size"), 1LL << 60);
  for (const char* text : {"", "G", "-1", "1e3", "nan", "5X", "5GG", "1,5G", "5 i"})
    EXPECT_THAT([&] { parse_size(text, "--max-size"); }, Fails("--max-size", "500M")) << text;
  EXPECT_EQ(parse_duration("30d", "age"), 720h);
  EXPECT_EQ(parse_duration("1.5H", "age"), 90min);
  EXPECT_EQ(parse_duration("0", "age"), 0s);
  for (const char* text : {"", "30", "d", "-1d", "3 years", "1M"})
    EXPECT_THAT([&] { parse_duration(text, "--max-age"); }, Fails("--max-age", "30d")) << text;
}

TEST_F(Eviction, KeepsToTheCapAndKeepsWhatIsUsed) {
  LocalCache cache("cache", 400'000);
  for (int number = 0; number < 200; ++number) {
    insert_numbered(cache, number);
    if (number % 10 == 0) cache.note_use(numbered_entries(cache, 0).at(0));
    ASSERT_LE(fs::file_size(cache_file), 400'000);
    ASSERT_LE(fs::file_size(std::string(cache_file) + "-wal"), 200'000);
  }
  for (const int number : {0, 180, 199}) EXPECT_TRUE(holds_numbered(cache, number)) << number;
  for (const int number : {1, 150}) EXPECT_FALSE(holds_numbered(cache, number)) << number;
}

TEST_F(Eviction, NeverLeavesAnEntryWithoutItsArtifact) {
  LocalCache cache("cache", 150'000);
  for (int number = 0; number < 600; ++number) {
    const Artifact artifact = numbered_artifact(number % 100 == 0 ? 0 : number / 30);
    cache.insert({.key = {1, 1, number}, .recipe = std::string(300, 'r'), .artifact = artifact.key},
                 std::array{&artifact});
  }
  const auto left = cache.entries([](Store& store) { return store.entries_like(1, 1000); });
  EXPECT_THAT(left.size(), AllOf(::testing::Gt(30), ::testing::Lt(300)));
  for (const Entry& entry : left) EXPECT_TRUE(cache.artifact(entry.artifact)) << entry.artifact;
}

TEST_F(Eviction, ALowerCapShrinksTheFileAndLoadedKernelsKeepWorking) {
  const Cache early;
  expect_to_negate(early);
  fill(100);
  ASSERT_EQ(kernary({"run", "abs(f32[2])", "--cache-size", "200K"}).status, 0);
  EXPECT_LE(fs::file_size(cache_file), 200'000);
  EXPECT_TRUE(Cache().explain("abs(f32[2])").hit);
  EXPECT_FALSE(Cache().explain("neg(i32[3])").hit);
  expect_to_negate(early);
  expect_to_negate(early, 4);
  EXPECT_EQ(early.stats().compiles, 1);
}

TEST_F(Eviction, TheCapComesFromTheOptionThenTheEnvironment) {
  fill(100);
  set_env("KERNARY_CACHE_SIZE", "300KB");
  expect_to_negate(Cache({.cache_size = 600'000}));
  EXPECT_THAT(fs::file_size(cache_file), AllOf(::testing::Gt(300'000), ::testing::Le(600'000)));
  expect_to_negate(Cache(), 4);
  EXPECT_LE(fs::file_size(cache_file), 300'000);
  set_env("KERNARY_CACHE_SIZE", "big");
  EXPECT_THAT([] { Cache(); }, Fails("KERNARY_CACHE_SIZE", "'big'"));
  EXPECT_THAT(kernary({"gc", "--cache-size", "0"}).err, HasSubstr("more than 0"));
}

TEST_F(Eviction, TheLatestKernelStaysUnderAnyCap) {
  EXPECT_EQ(compiles_to_negate({.cache_size = 1}), 1);
  EXPECT_EQ(compiles_to_negate({.cache_size = 1}), 0);
}

TEST_F(Eviction, HitsWriteOnlyTheFirstTimeAfterAnInsert) {
  const auto call_both = [] {
    const Cache cache;
    for (const int count : {3, 4}) expect_to_negate(cache, count);
  };
  call_both();
  call_both();
  const std::string before = read(cache_file);
  for (int i = 0; i < 3; ++i) call_both();
  EXPECT_TRUE(read(cache_file) == before);
}

TEST_F(Eviction, GcByAgeSparesWhatWasHitOrReused) {
  for (const char* call : {"neg(i32[3])", "neg(i32[4])", "abs(f32[2])", "exp(f32[2])"})
    Cache().preload(call);
  age_by_days(40);
  compiles_to_negate();
  write("manifest", "abs(f32[2])");
  ASSERT_EQ(kernary({"precompile", "manifest", "-o", "bundle"}).status, 0);
  age_by_days(20);
  EXPECT_EQ(kernary({"gc", "--max-age", "61d", "--json"}).json()["removed_entries"], 0);
  const Json report = kernary({"gc", "--max-age", "30d", "--json"}).json();
  EXPECT_EQ(report, (Json{{"removed_entries", 3},
                          {"removed_artifacts", 1},
                          {"bytes_left", fs::file_size(cache_file)}}));
  EXPECT_TRUE(Cache().explain("neg(i32[3])").hit);
}

TEST_F(Eviction, GcBySizeTakesTheOldestWhileOthersHaveTheFileOpen) {
  fill(100);
  LocalCache other("cache");
  other.note_use(numbered_entries(other, 0).at(0));
  EXPECT_THAT(kernary({"gc"}).out, HasSubstr("Removed 0 entries"));
  ASSERT_EQ(kernary({"gc", "--max-size", "0.5M"}).status, 0);
  EXPECT_THAT(fs::file_size(cache_file), AllOf(::testing::Gt(450'000), ::testing::Le(500'000)));
  EXPECT_TRUE(holds_numbered(other, 0));
  EXPECT_FALSE(holds_numbered(other, 1));
  EXPECT_TRUE(holds_numbered(other, 99));
}

TEST_F(Eviction, ClearEmptiesItUnderARunningCache) {
  EXPECT_EQ(kernary({"clear", "--json"}).json()["bytes_left"], 0);
  EXPECT_FALSE(fs::exists("cache"));
  const Cache running;
  expect_to_negate(running);
  fill(20);
  const Json report = kernary({"clear", "--json"}).json();
  EXPECT_EQ(report["removed_entries"], 21);
  EXPECT_EQ(report["removed_artifacts"], 21);
  EXPECT_LT(fs::file_size(cache_file), 80'000);
  EXPECT_THAT(warnings_of([&] { expect_to_negate(running, 4); }), IsEmpty());
  Cache({.on_miss = OnMiss::error}).preload("neg(i32[4])");
}

}  // namespace
}  // namespace kernary::test
