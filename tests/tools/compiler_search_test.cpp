#include <fmt/format.h>

#include "compiler/driver/installation.h"
#include "compiler/driver/nvrtc_search.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// The search reads only the names of files, so these are empty.
class CompilerSearch : public Sandbox {
 protected:
  CompilerSearch() {
    set_env("KERNARY_NVRTC", std::nullopt);
    set_env("CUDA_HOME", (root() / "first").string());
    set_env("CUDA_PATH", (root() / "second").string());
  }

  std::vector<fs::path> install(const std::string& toolkit, int major, int minor) {
    const fs::path folder = root() / toolkit / "lib64";
    std::vector<fs::path> files = {
        folder / fmt::format("libnvrtc.so.{}", major),
        folder / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)};
    for (const fs::path& file : files) write(file, "");
    return files;
  }
};

TEST_F(CompilerSearch, PassesOverAnNvrtcThatIsNewerThanTheDriver) {
  const auto newer = install("first", 13, 0);
  const auto older = install("second", 12, 8);
  EXPECT_EQ(find_nvrtc(), newer);
  EXPECT_EQ(find_nvrtc(13000), newer);
  EXPECT_EQ(find_nvrtc(12040), older);
  set_env("KERNARY_NVRTC", newer.front().string());
  EXPECT_THAT([] { find_nvrtc(12040); }, Fails<CompileError>("NVRTC 13.0", "CUDA 12.4"));
}

TEST_F(CompilerSearch, PassesOverAnNvrtcThatIsTooOld) {
  const auto old = install("first", 12, 2);
  install("first", 9, 2);
  const auto good = install("second", 12, 10);
  EXPECT_EQ(find_nvrtc(), good);
  set_env("KERNARY_NVRTC", old.front().string());
  EXPECT_THAT([] { find_nvrtc(); }, Fails<CompileError>("NVRTC 12.2", "12.3 or later"));
}

TEST_F(CompilerSearch, PairsEachNvrtcWithItsOwnBuiltIns) {
  install("first", 13, 0);
  const auto older = install("first", 12, 8);
  EXPECT_EQ(find_nvrtc(12080), older);
}

TEST_F(CompilerSearch, FindsALibraryThatHasMovedToTheLoadersPath) {
  write("moved/libsome.so.1", "");
  EXPECT_EQ(find_shared_library("/absent/libsome.so.1"), "");
  set_env("LD_LIBRARY_PATH", "/absent:moved");
  EXPECT_EQ(find_shared_library("/absent/libsome.so.1"), "moved/libsome.so.1");
}

}  // namespace
}  // namespace kernary::test
