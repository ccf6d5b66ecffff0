#include <sys/stat.h>
#include <unistd.h>

#include "cache/base/files.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class OutputFiles : public Sandbox {
 protected:
  OutputFiles() {
    write("m.txt", "neg(f32[2])");
    EXPECT_EQ(kernary({"precompile", "m.txt", "-o", "b"}).status, 0);
  }

  /// Each way in which the command writes a file. Each writes to "out".
  const std::vector<std::vector<std::string>> writers = {
      {"run", "neg(f32[2])", "-o", "out"},
      {"precompile", "m.txt", "-o", "out"},
      {"precompile", "m.txt", "-o", "other", "--depfile", "out"},
      {"generalize", "m.txt", "-o", "out"},
      {"merge", "b", "-o", "out"},
      {"show", "neg(f32[2])", "--bundle", "b", "-o", "out"}};
};

TEST_F(OutputFiles, KeepTheirMode) {
  for (const auto& words : writers) {
    for (const auto mode : {fs::perms{0600}, fs::perms{0775}}) {
      write("out", "old");
      fs::permissions("out", mode);
      ASSERT_EQ(kernary(words).status, 0) << words[0];
      EXPECT_NE(read("out"), "old");
      EXPECT_EQ(fs::status("out").permissions(), mode) << words[0];
    }
  }
}

TEST_F(OutputFiles, AreWrittenThroughLinksEvenToNothing) {
  fs::create_directory("folder");
  fs::create_symlink("folder/link", "out");
  fs::create_symlink("real", "folder/link");
  for (const auto& words : writers) {
    fs::remove("folder/real");
    ASSERT_EQ(kernary(words).status, 0) << words[0];
    fs::permissions("folder/real", fs::perms{0640});
    ASSERT_EQ(kernary(words).status, 0) << words[0];
    EXPECT_TRUE(fs::is_symlink("out") && fs::is_symlink("folder/link"));
    EXPECT_EQ(fs::status("folder/real").permissions(), fs::perms{0640});
  }
  fs::create_symlink("loop", "loop");
  EXPECT_THAT([] { replace_file("loop", ""); }, Fails("symbolic links"));
}

TEST_F(OutputFiles, ArePrivateWhileTheyAreWritten) {
  write("out", "old");
  fs::permissions("out", fs::perms{0600});
  const Replacement file("out");
  EXPECT_EQ(fs::status(file.path()).permissions(), fs::perms{0600});
}

TEST_F(OutputFiles, KeepTheirOwner) {
  write("out", "old");
  if (::chown("out", 1234, 5678) != 0) GTEST_SKIP() << "only root can give a file away";
  replace_file("out", "new");
  struct stat status{};
  ASSERT_EQ(::stat("out", &status), 0);
  EXPECT_EQ(std::pair(status.st_uid, status.st_gid), std::pair(1234U, 5678U));
}

}  // namespace
}  // namespace kernary::test
