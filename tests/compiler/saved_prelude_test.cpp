#include "cache/types/target.h"
#include "compiler/driver/installation.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class SavedPrelude : public Sandbox {
 protected:
  SavedPrelude() {
    fs::copy(worker_folder(), "workers");
    set_env("KERNARY_WORKER_DIR", "workers");
  }

  /// From a new worker and an empty cache.
  std::string image() {
    fs::remove_all(root() / "cache");
    Cache().preload("tanh(f32[100])");
    EXPECT_EQ(kernary({"show", "tanh(f32[100])", "-o", "image"}).status, 0);
    return read("image");
  }

  const fs::path saved = "workers/prelude-" + Target::native().name() + ".pch";
};

TEST_F(SavedPrelude, OneThatIsDamagedForeignOrMissingChangesNoKernel) {
  const std::string expected = image();
  const std::string whole = read(saved);
  write(saved, whole.substr(0, whole.size() / 2));
  EXPECT_EQ(image(), expected);
  write(saved, "");
  EXPECT_EQ(image(), expected);
  write(saved, read(Target::native().name() == "aarch64" ? "workers/prelude-x86-64-v2.pch"
                                                         : "workers/prelude-aarch64.pch"));
  EXPECT_EQ(image(), expected);
  fs::remove(saved);
  EXPECT_EQ(image(), expected);
}

}  // namespace
}  // namespace kernary::test
