#include "tests/fuzz/targets.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// The seeds whose names start with "refused" must be, and the others must be accepted.
void replay(const std::string& name, bool (*target)(std::string_view)) {
  int accepted = 0;
  for (const fs::directory_entry& file :
       fs::directory_iterator(fs::path(KERNARY_SOURCE_DIR) / "tests/fuzz/seeds" / name)) {
    const fs::path& seed = file.path();
    const bool is_sound = !seed.filename().string().starts_with("refused");
    SCOPED_TRACE(seed);
    EXPECT_EQ(target(Sandbox::read(seed)), is_sound);
    accepted += is_sound ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
}

TEST(FuzzSeeds, Notation) { replay("notation", fuzz::notation); }
TEST(FuzzSeeds, Declaration) { replay("declaration", fuzz::declaration); }
TEST(FuzzSeeds, Graph) { replay("graph", fuzz::graph); }
TEST(FuzzSeeds, Safetensors) { replay("safetensors", fuzz::safetensors); }
TEST(FuzzSeeds, Manifest) { replay("manifest", fuzz::manifest); }
TEST(FuzzSeeds, Tuning) { replay("tuning", fuzz::tuning); }
TEST(FuzzSeeds, Npy) { replay("npy", fuzz::npy); }
TEST(FuzzSeeds, Entry) { replay("entry", fuzz::entry); }
TEST(FuzzSeeds, ModuleList) { replay("module_list", fuzz::module_list); }
TEST(FuzzSeeds, PythonFile) { replay("python_file", fuzz::python_file); }

TEST(FuzzSeeds, Image) {
#ifndef __x86_64__
  GTEST_SKIP() << "the seeds are for x86-64";
#endif
  replay("image", fuzz::image);
}

}  // namespace
}  // namespace kernary::test
