#include "compiler/driver/cuda_headers.h"
#include "compiler/driver/nvrtc_search.h"
#include "tests/support/sandbox.h"
#include "tools/bench/redis_server.h"

namespace kernary::test {
namespace {

class Manual : public Sandbox {
 protected:
  /// Those that hold `word`.
  static std::string blocks(const std::string& page, const std::string& language,
                            const std::string& word) {
    const std::string text = read(fs::path(KERNARY_SOURCE_DIR) / "docs" / page);
    const std::string fence = "```" + language + "\n";
    std::string all;
    for (std::size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
      at += fence.size();
      const std::string block = text.substr(at, text.find("```", at) - at);
      if (("\n" + block).find(word) != std::string::npos) all += block;
    }
    return all;
  }

  /// Puts a page's kernels in ops.cpp, and runs its uses of the command.
  static Output follow(const std::string& page, const std::string& word = "\nkernary ") {
    write("ops.cpp", blocks(page, "cpp", "#pragma kernary"));
    const std::string folder = fs::canonical("/proc/self/exe").parent_path();
    return spawn({"/bin/sh", "-ec", "PATH=\"$0\"\n" + blocks(page, "sh", word), folder});
  }
};

TEST_F(Manual, TheExamplesOfTheCommandRun) {
  for (const char* name : {"a.npy", "b.npy"}) kernary({"run", "neg(f32[2,3])", "-o", name});
  write("constants.h", "");
  // The README's first example needs PyTorch, so the Python tests run that.
  EXPECT_THAT(follow("../README.md", "a.npy").out, HasSubstr("hit: add"));
  for (const auto& [page, ending] :
       std::vector<std::pair<std::string, std::string>>{{"command.md", "hit"},
                                                        {"kernels.md", "-> f32[4,8]"},
                                                        {"ops.md", "-> f32[2,5]"},
                                                        {"graphs.md", "workspace"},
                                                        {"cache.md", "Removed"}}) {
    const Output output = follow(page);
    EXPECT_EQ(output.status, 0) << page << ": " << output.err;
    EXPECT_THAT(output.out, HasSubstr(ending)) << page;
  }
}

TEST_F(Manual, TheExamplesOfEachFormRun) {
  const Output output = follow("forms.md");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("-> bf16[8]"), HasSubstr("compiled: momentum(")));
}

TEST_F(Manual, TheExamplesOfGeneralOpsRun) {
  try {
    find_nvrtc();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Output output = follow("general.md");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("-> f16[5,7]"), HasSubstr("gpu.kbundle: 1 entry")));
}

TEST_F(Manual, TheExamplesOfPortingRun) {
  try {
    if (find_cuda_headers(find_nvrtc().front()).empty())
      GTEST_SKIP() << "CUDA's headers are not installed";
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Output output = follow("porting.md");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("-> f32[8]"), HasSubstr("gpu.kbundle: 1 entry")));
}

TEST_F(Manual, TheExamplesOfAFleetRun) {
  const bench::RedisServer server;
  set_env("KERNARY_REMOTE", server.url() + "?timeout=60s");
  const Output output = follow("fleet.md");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("from " + server.url()), HasSubstr("3 entries")));
}

TEST_F(Manual, TheExamplesOfSigningRun) {
  const Output output = follow("trust.md");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("and signed by"), HasSubstr("hit: tanh")));
}

}  // namespace
}  // namespace kernary::test
