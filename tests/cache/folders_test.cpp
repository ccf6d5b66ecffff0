#include <linux/capability.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "cache/base/text.h"
#include "cache/store/cache_folder.h"
#include "tests/support/disks.h"
#include "tests/support/processes.h"
#include "tests/support/reference.h"
#include "tests/support/rows.h"

namespace kernary::test {
namespace {

class Folders : public Sandbox {
 protected:
  static constexpr int not_allowed = 77;

  static void set_mode(const fs::path& path, int mode) { fs::permissions(path, fs::perms(mode)); }
  static int mode_of(const fs::path& path) { return int(fs::status(path).permissions()); }

  /// So that permissions bind root too.
  static void drop_privileges() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
  }

  /// Makes "disk" a small file system, which only this process and its children see.
  static bool mount_a_disk(unsigned long flags) {
    fs::create_directory("disk");
    const std::string user = fmt::format("0 {} 1", ::geteuid());
    const std::string group = fmt::format("0 {} 1", ::getegid());
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    write("/proc/self/setgroups", "deny");
    write("/proc/self/uid_map", user);
    write("/proc/self/gid_map", group);
    return ::mount("tmpfs", "disk", "tmpfs", flags, "size=512k,mode=700") == 0;
  }

  static bool uses_a_write_ahead_log() { return read(cache_file).at(18) == 2; }

  /// The cache has the kernel, which must be neither loaded nor added to.
  static void expect_refusal(const std::string& reason) {
    const std::string before = read(cache_file);
    EXPECT_THAT(warnings_of([] { EXPECT_EQ(compiles_to_negate(), 1); }),
                ElementsAre(HasSubstr(reason)));
    EXPECT_THAT(kernary({"clear"}).err, HasSubstr(reason));
    EXPECT_TRUE(read(cache_file) == before);
  }

  static void expect_a_hit_and_a_miss_with_one_warning(const fs::path& folder) {
    const Cache cache({.dir = folder});
    EXPECT_THAT(warnings_of([&] { expect_to_negate(cache); }), IsEmpty());
    EXPECT_EQ(cache.stats().hits, 1);
    EXPECT_THAT(warnings_of([&] {
                  for (const int count : {4, 5}) expect_to_negate(cache, count);
                }),
                ElementsAre(HasSubstr("memory only")));
    EXPECT_EQ(cache.stats().compiles, 0);
  }
};

TEST_F(Folders, AreMadePrivateWhateverTheUmask) {
  const mode_t before = ::umask(0);
  const Cache cache({.dir = "a/b/"});
  expect_to_negate(cache);
  ::umask(before);
  for (const char* folder : {"a", "a/b"}) EXPECT_EQ(mode_of(folder), 0700);
  for (const std::string& name : names_in("a/b")) EXPECT_EQ(mode_of("a/b/" + name), 0600) << name;
}

TEST_F(Folders, OneThatOthersCanOnlyReadIsUsed) {
  compiles_to_negate();
  set_mode("cache", 0755);
  set_mode(cache_file, 0644);
  EXPECT_THAT(warnings_of([] { EXPECT_EQ(compiles_to_negate(), 0); }), IsEmpty());
}

TEST_F(Folders, OneThatOthersCanWriteToIsNotLoadedFrom) {
  compiles_to_negate();
  set_mode("cache", 0777);
  expect_refusal("chmod go-w '" + (root() / "cache").string() + "'");
  EXPECT_THAT(kernary({"doctor"}).out, HasSubstr("other users can write"));
  set_mode("cache", 01777);
  expect_refusal("a new folder inside it");
  EXPECT_THAT(warnings_of([] { compiles_to_negate({.dir = "cache/mine"}); }), IsEmpty());
  set_mode("cache", 0700);
  set_mode(cache_file, 0606);
  expect_refusal("chmod go-w");
  set_mode(cache_file, 0600);
  write("cache/cache-v2.sqlite-wal", "");
  set_mode("cache/cache-v2.sqlite-wal", 0666);
  expect_refusal("sqlite-wal");
}

TEST_F(Folders, OneThatAnotherUserOwnsIsNotLoadedFrom) {
  compiles_to_negate();
  for (const char* path : {"cache", cache_file}) {
    if (::chown(path, ::geteuid() + 1, -1) != 0) GTEST_SKIP() << "only root can give a file away";
    expect_refusal("belongs to another user");
    ASSERT_EQ(::chown(path, ::geteuid(), -1), 0);
  }
}

TEST_F(Folders, AGroupMayWriteOnlyIfItIsTheUsersOwn) {
  // Debian has this user, alone in a group of the same name and number.
  constexpr uid_t daemon = 1;
  fs::create_directory("cache");
  set_mode("cache", 0775);
  set_mode(root(), 0755);
  if (::chown("cache", 0, 0) != 0) GTEST_SKIP() << "only root can give a file away";
  EXPECT_THAT([] { require_private("cache"); }, Fails("other users can write"));
  for (const gid_t group : {daemon, daemon + 1}) {
    ASSERT_EQ(::chown("cache", daemon, group), 0);
    Child user([] {
      if (::seteuid(daemon) == 0) require_private("cache");
      return 0;
    });
    EXPECT_EQ(user.finish().status, group == daemon ? 0 : Child::failed);
  }
}

TEST_F(Folders, HaveNoWriteAheadLogOnANetwork) {
  constexpr std::int64_t lustre = 0x0BD0'0BD0;
  for (const std::int64_t kind : {std::int64_t{NFS_SUPER_MAGIC}, lustre}) {
    fs::remove_all("cache");
    const PretendedFileSystem network(kind);
    EXPECT_EQ(run_together(8, [] { return compiles_to_negate(); }).status, 1);
    EXPECT_FALSE(uses_a_write_ahead_log());
  }
}

TEST_F(Folders, LoseTheirWriteAheadLogWhenCopiedToANetwork) {
  {
    const PretendedFileSystem local(EXT4_SUPER_MAGIC);
    compiles_to_negate();
  }
  EXPECT_TRUE(uses_a_write_ahead_log());
  const PretendedFileSystem network(NFS_SUPER_MAGIC);
  EXPECT_EQ(compiles_to_negate(), 0);
  EXPECT_FALSE(uses_a_write_ahead_log());
}

TEST_F(Folders, CallsGoOnFromMemoryWhileAnotherProgramLocksTheFile) {
  const PretendedFileSystem network(NFS_SUPER_MAGIC);
  compiles_to_negate();
  sqlite::Database other(cache_file, sqlite::Database::Mode::existing);
  other.execute("BEGIN EXCLUSIVE");
  const Cache cache;
  EXPECT_THAT(warnings_of([&] {
                for (int count = 1; count < 500; ++count) expect_to_negate(cache, count);
              }),
              ElementsAre(HasSubstr("locked")));
}

TEST_F(Folders, HitsDoNotWaitForAnotherProgramsWrite) {
  const PretendedFileSystem local(EXT4_SUPER_MAGIC);
  compiles_to_negate();
  expect_to_negate(Cache(), 6);
  sqlite::Database other(cache_file, sqlite::Database::Mode::existing);
  other.execute("BEGIN IMMEDIATE");
  expect_a_hit_and_a_miss_with_one_warning("cache");
}

TEST_F(Folders, AnUnwritableHomeCostsOneWarningAndNoLitter) {
  fs::create_directory("home");
  set_mode("home", 0500);
  set_env("HOME", (root() / "home").string());
  for (const char* name : {"KERNARY_CACHE_DIR", "XDG_CACHE_HOME"}) set_env(name, std::nullopt);
  Child user([] {
    drop_privileges();
    return compiles_to_negate();
  });
  const Output output = user.finish();
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(split(output.err, '\n'), ElementsAre(HasSubstr("Permission denied")));
  EXPECT_THAT(names_in("home"), IsEmpty());
}

TEST_F(Folders, AReadOnlyCacheStillHits) {
  compiles_to_negate();
  for (const char* path : {"cache", cache_file}) {
    set_mode(path, 0500);
    Child user([] {
      drop_privileges();
      expect_a_hit_and_a_miss_with_one_warning("cache");
      return 0;
    });
    EXPECT_EQ(user.finish().status, 0) << path;
    set_mode(path, 0700);
    EXPECT_THAT(names_in("cache"), ElementsAre("cache-v2.lock", "cache-v2.sqlite"));
  }
}

TEST_F(Folders, AReadOnlyCacheHitsOnWhatIsOnlyInItsLog) {
  const PretendedFileSystem local(EXT4_SUPER_MAGIC);
  for (const bool has_index : {true, false}) {
    fs::remove_all("cache");
    Child([] {
      const Cache cache;
      expect_to_negate(cache);
      return ::raise(SIGKILL);
    }).finish();
    ASSERT_GT(fs::file_size(std::string(cache_file) + "-wal"), 0);
    if (!has_index) fs::remove(std::string(cache_file) + "-shm");
    for (const auto& file : fs::directory_iterator("cache")) set_mode(file, 0400);
    set_mode("cache", 0500);
    Child user([] {
      drop_privileges();
      return compiles_to_negate({.on_miss = OnMiss::error});
    });
    const Output output = user.finish();
    EXPECT_EQ(output.status, 0) << has_index << output.err;
    set_mode("cache", 0700);
  }
}

TEST_F(Folders, OneThatRootBuiltServesOtherUsers) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  compiles_to_negate();
  const std::string before = read(cache_file);
  for (const fs::path& folder : {root(), root() / "cache"}) set_mode(folder, 0755);
  set_mode(cache_file, 0644);
  Child user([] {
    if (::setgid(1) != 0 || ::setuid(1) != 0) return not_allowed;
    return compiles_to_negate({.on_miss = OnMiss::error});
  });
  const Output output = user.finish();
  if (output.status == not_allowed) GTEST_SKIP() << "this process may not change its user";
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.err, "");
  EXPECT_TRUE(read(cache_file) == before);
}

TEST_F(Folders, ARelativeXdgFolderIsIgnored) {
  set_env("KERNARY_CACHE_DIR", std::nullopt);
  set_env("HOME", "/home/user");
  set_env("XDG_CACHE_HOME", "/elsewhere");
  EXPECT_EQ(default_cache_folder(), "/elsewhere/kernary");
  for (const char* relative : {"~/.cache", "cache", ""}) {
    set_env("XDG_CACHE_HOME", relative);
    EXPECT_EQ(default_cache_folder(), "/home/user/.cache/kernary");
  }
}

TEST_F(Folders, ANoexecMountIsAsGoodAsAny) {
  set_env("TMPDIR", (root() / "disk").string());
  Child user([] {
    if (!mount_a_disk(MS_NOEXEC)) return not_allowed;
    EXPECT_EQ(compiles_to_negate({.dir = "disk"}), 1);
    EXPECT_EQ(compiles_to_negate({.dir = "disk"}), 0);
    return 0;
  });
  const Output output = user.finish();
  if (output.status == not_allowed) GTEST_SKIP() << "this process may not mount a file system";
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.err, "");
}

TEST_F(Folders, AFullDiskCostsOneWarningAndCanBeCleared) {
  Child user([] {
    if (!mount_a_disk(0)) return not_allowed;
    compiles_to_negate({.dir = "disk/warm"});
    write("disk/filler", std::string(1 << 20, 'x'));
    expect_a_hit_and_a_miss_with_one_warning("disk/warm");
    EXPECT_THAT(warnings_of([] { compiles_to_negate({.dir = "disk/cold"}); }),
                ElementsAre(HasSubstr("full")));
    EXPECT_THAT(names_in("disk/cold"), ElementsAre("cache-v2.lock"));
    fs::remove("disk/filler");
    EXPECT_THAT(warnings_of([] { expect_to_negate(Cache({.dir = "disk/warm"}), 4); }), IsEmpty());
    EXPECT_THAT(names_in("disk/warm"), ElementsAre("cache-v2.lock", "cache-v2.sqlite"));
    write("disk/filler", std::string(1 << 20, 'x'));
    EXPECT_EQ(LocalCache("disk/warm").clear().entries, 2);
    EXPECT_THAT(names_in("disk/warm"), ElementsAre("cache-v2.lock"));
    return 0;
  });
  const int status = user.finish().status;
  if (status == not_allowed) GTEST_SKIP() << "this process may not mount a file system";
  EXPECT_EQ(status, 0);
}

TEST_F(Folders, MayHaveAnyCharacterInTheirNames) {
  const fs::path odd = "a b'\"$x#?%41 漢";
  write(odd / "two.h", "constexpr float two = 2;");
  write(odd / "k $#?%.cpp",
        "#include \"two.h\"\n#pragma kernary elementwise twice(Tensor x)\n"
        "float twice(float x) { return two * x; }");
  const Tensor x = make_tensor(DType::f32, {4});
  for (const int compiles : {1, 0}) {
    const Cache cache({.dir = odd / "#?", .kernels = {odd}});
    EXPECT_THAT(values_of(cache.op("twice")(x)), ElementsAre(8));
    EXPECT_EQ(cache.stats().compiles, compiles);
  }
  EXPECT_EQ(kernary({"clear", "--cache", odd / "#?", "--json"}).json()["removed_entries"], 1);
  const fs::path built = bundle("twice(f32[1])", odd / "x?mode=rw#.kbundle", {"--kernels", odd});
  EXPECT_THAT(values_of(Cache({.bundles = {built}, .on_miss = OnMiss::error}).op("twice")(x)),
              ElementsAre(8));
}

}  // namespace
}  // namespace kernary::test
