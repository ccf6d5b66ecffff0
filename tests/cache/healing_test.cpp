#include <linux/magic.h>

#include "tests/support/disks.h"
#include "tests/support/processes.h"
#include "tests/support/rows.h"

namespace kernary::test {
namespace {

class Healing : public Sandbox {
 protected:
  static void overwrite(std::size_t at, const std::string& bytes) {
    write(cache_file, read(cache_file).replace(at, bytes.size(), bytes));
  }

  static void flip_a_byte_after(const std::string& text) {
    std::string bytes = read(cache_file);
    bytes.at(bytes.find(text) + text.size()) ^= 1;
    write(cache_file, bytes);
  }

  static std::map<std::string, std::function<void()>> kinds_of_damage() {
    return {{"cut in half", [] { fs::resize_file(cache_file, fs::file_size(cache_file) / 2); }},
            {"cut to nothing", [] { fs::resize_file(cache_file, 0); }},
            {"header", [] { overwrite(0, std::string(100, 'x')); }},
            {"write version", [] { overwrite(18, "\7"); }},
            {"pages", [] { overwrite(8192, std::string(30'000, '\xFF')); }},
            {"schema", [] { execute_sql(cache_file, "DROP TABLE artifacts"); }},
            {"artifact", [] { flip_a_byte_after("\177ELF"); }},
            {"recipe", [] { flip_a_byte_after("\"launches\""); }}};
  }

  /// Gives the number of points at which a disk could fail.
  static int fail_each_operation(const std::function<void()>& prepare,
                                 const std::function<void()>& work,
                                 const std::function<void(bool warned)>& check) {
    for (int first = 0; !HasFailure(); ++first) {
      for (const std::int64_t last : {std::int64_t{first}, INT64_MAX}) {
        SCOPED_TRACE(::testing::Message() << "operations " << first << " to " << last);
        fs::remove_all("cache");
        prepare();
        std::vector<std::string> warnings;
        {
          const FaultyDisk disk(first, last);
          warnings = warnings_of(work);
          if (!disk.has_failed()) return first;
        }
        EXPECT_THAT(warnings, ::testing::AnyOf(IsEmpty(), ElementsAre(HasSubstr("memory only"))));
        EXPECT_THAT(warnings_of([&] { check(!warnings.empty()); }), IsEmpty());
        EXPECT_THAT(Store::open_cache(cache_file)->structural_damage(), IsEmpty());
      }
    }
    return 0;
  }

  /// The insert pushes out entry 0, and leaves room for entry 2.
  static int fail_each_operation_of_an_eviction() {
    std::optional<std::string> sample;
    return fail_each_operation(
        [&] {
          if (sample) return write(cache_file, *sample);
          {
            LocalCache cache("cache");
            for (const int number : {0, 1, 2}) insert_numbered(cache, number);
          }
          sample = read(cache_file);
        },
        [&] {
          LocalCache cache("cache", sample->size() + 4096);
          for (const Entry& entry : numbered_entries(cache, 2)) cache.note_use(entry);
          insert_numbered(cache, 3);
        },
        [](bool warned) {
          LocalCache cache("cache");
          EXPECT_TRUE(holds_numbered(cache, 2));
          EXPECT_TRUE(holds_numbered(cache, 3) || (warned && numbered_entries(cache, 3).empty()));
          EXPECT_TRUE(warned || !holds_numbered(cache, 0));
        });
  }

  /// Supplies the artifact, so that a miss takes no compile.
  CacheOptions with_the_artifact() {
    if (bundle_.empty()) bundle_ = read(bundle("neg(i32[2])"));
    return {.embedded_bundles = {std::as_bytes(std::span(bundle_))}};
  }

 private:
  std::string bundle_;
};

TEST_F(Healing, DamageCostsOneWarningAndTheNextProcessHits) {
  compiles_to_negate();
  const std::string sound = read(cache_file);
  for (const auto& [kind, damage] : kinds_of_damage()) {
    SCOPED_TRACE(kind);
    write(cache_file, sound);
    damage();
    EXPECT_THAT(warnings_of([] { compiles_to_negate(); }), ElementsAre(HasSubstr("was damaged")));
    EXPECT_THAT(warnings_of([] { compiles_to_negate({.on_miss = OnMiss::error}); }), IsEmpty());
    EXPECT_THAT(names_in("cache"), ElementsAre("cache-v2.lock", "cache-v2.sqlite"));
  }
}

TEST_F(Healing, ProcessesThatFindDamageTogetherRebuildOnce) {
  compiles_to_negate();
  const std::string sound = read(cache_file);
  for (const auto& [kind, damage] : kinds_of_damage()) {
    SCOPED_TRACE(kind);
    fs::remove_all("cache");
    write(cache_file, sound);
    damage();
    const Output all = run_together(8, [] { return compiles_to_negate(); });
    EXPECT_EQ(all.status, kind == "recipe" ? 0 : 1);
    EXPECT_THAT(all.err, HasSubstr("was damaged"));
    EXPECT_EQ(std::ranges::count(all.err, '\n'), 1) << all.err;
    EXPECT_THAT(warnings_of([] { compiles_to_negate({.on_miss = OnMiss::error}); }), IsEmpty());
  }
}

TEST_F(Healing, DamageThatAHitDoesNotNeedWaitsForAMiss) {
  compiles_to_negate();
  execute_sql(cache_file, "DROP TABLE uses");
  EXPECT_THAT(warnings_of([] { compiles_to_negate({.on_miss = OnMiss::error}); }), IsEmpty());
  EXPECT_THAT(warnings_of([] { expect_to_negate(Cache(), 4); }),
              ElementsAre(HasSubstr("was damaged")));
  Cache({.on_miss = OnMiss::error}).preload("neg(i32[4])");
}

TEST_F(Healing, ADamagedRowTakesNoOtherWithIt) {
  Cache().preload("abs(f32[2])");
  compiles_to_negate();
  flip_a_byte_after(R"("dtype":"i32)");
  EXPECT_EQ(warnings_of([] { compiles_to_negate(); }).size(), 1);
  Cache({.on_miss = OnMiss::error}).preload("abs(f32[2])");
}

TEST_F(Healing, WhicheverByteIsFlippedTheValuesAreRightAndTheCacheRecovers) {
  compiles_to_negate(with_the_artifact());
  const std::string sound = read(cache_file);
  int noticed = 0;
  for (std::size_t at = 0; at < sound.size(); at += at < 120 || at % 4096 < 14 ? 1 : 23) {
    const bool is_the_format = at >= 60 && at < 64;
    if (is_the_format || (at >= 120 && sound[at] == 0)) continue;
    SCOPED_TRACE(at);
    std::string damaged = sound;
    damaged[at] ^= 4;
    write(cache_file, damaged);
    const auto warnings = warnings_of([&] { compiles_to_negate(with_the_artifact()); });
    EXPECT_THAT(warnings, ::testing::AnyOf(IsEmpty(), ElementsAre(HasSubstr("was damaged"))));
    noticed += std::ssize(warnings);
    EXPECT_THAT(warnings_of([] { compiles_to_negate({.on_miss = OnMiss::error}); }), IsEmpty());
  }
  EXPECT_GT(noticed, 50);
}

TEST_F(Healing, ARunningCacheFollowsAFolderThatWasDeleted) {
  const Cache running;
  expect_to_negate(running);
  fs::remove_all("cache");
  EXPECT_THAT(warnings_of([&] { expect_to_negate(running, 4); }), IsEmpty());
  Cache({.on_miss = OnMiss::error}).preload("neg(i32[4])");
}

TEST_F(Healing, GcAndClearReplaceADamagedFile) {
  for (const char* command : {"gc", "clear"}) {
    write(cache_file, std::string(5000, 'x'));
    EXPECT_EQ(kernary({command}).status, 0);
    EXPECT_THAT(Store::open_cache(cache_file)->structural_damage(), IsEmpty());
  }
}

TEST_F(Healing, ANewerFormatIsLeftUntouched) {
  compiles_to_negate();
  execute_sql(cache_file, "DROP TABLE entries; PRAGMA user_version = 3");
  fs::copy_file(cache_file, "cache/cache-v3.sqlite");
  fs::remove("cache/cache-v2.lock");
  const std::string before = read(cache_file);
  EXPECT_THAT(warnings_of([] { EXPECT_EQ(compiles_to_negate(), 1); }),
              ElementsAre(HasSubstr("newer format 3")));
  for (const Output& output : {kernary({"gc", "--max-size", "0"}), kernary({"clear"})}) {
    EXPECT_EQ(output.status, 2);
    EXPECT_THAT(output.err, HasSubstr("newer format 3"));
  }
  EXPECT_TRUE(read(cache_file) == before);
  EXPECT_THAT(names_in("cache"), ElementsAre("cache-v2.sqlite", "cache-v3.sqlite"));
  fs::remove(cache_file);
  compiles_to_negate();
  EXPECT_EQ(kernary({"clear"}).status, 0);
  EXPECT_TRUE(read("cache/cache-v3.sqlite") == before);
}

TEST_F(Healing, ACallIsRightWhicheverOperationFails) {
  const CacheOptions options = with_the_artifact();
  const auto call = [&] { compiles_to_negate(options); };
  const auto check = [&](bool warned) {
    EXPECT_TRUE(warned || Cache().explain("neg(i32[3])").hit);
    call();
  };
  EXPECT_GT(fail_each_operation([] {}, call, check), 50);
  EXPECT_GT(fail_each_operation(call, call, check), 10);
}

TEST_F(Healing, NoEntryIsLostWhicheverOperationFails) {
  EXPECT_GT(fail_each_operation_of_an_eviction(), 50);
}

TEST_F(Healing, NoEntryIsLostWhicheverOperationFailsOnNfs) {
  const PretendedFileSystem nfs(NFS_SUPER_MAGIC);
  EXPECT_GT(fail_each_operation_of_an_eviction(), 50);
}

TEST_F(Healing, ALogIndexThatIsCutWhileInUseDoesNoHarm) {
  const PretendedFileSystem local(EXT4_SUPER_MAGIC);
  Child user([] {
    LocalCache cache("cache");
    insert_numbered(cache, 1);
    // From another process, since closing a file drops this one's locks on it.
    spawn({"/bin/sh", "-c", std::string(": > ") + cache_file + "-shm"});
    insert_numbered(cache, 2);
    return holds_numbered(cache, 1) && holds_numbered(cache, 2) ? 0 : 1;
  });
  EXPECT_EQ(user.finish().status, 0);
}

}  // namespace
}  // namespace kernary::test
