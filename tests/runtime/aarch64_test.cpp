#include <elf.h>

#include <cmath>
#include <cstring>

#include "cache/guard/match.h"
#include "cache/recipe/recipe.h"
#include "cache/store/store.h"
#include "tests/support/guards.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// As in aarch64_runner.c.
struct Job {
  std::int64_t image_bytes, entry, memory_bytes, units;
  std::array<std::int64_t, 8> is_pointer, operands;
  std::array<std::int64_t, 32> integers;
};

/// These kernels are one function, which starts the first section.
std::int64_t entry_of(const std::string& image) {
  Elf64_Ehdr header;
  Elf64_Shdr text;
  std::memcpy(&header, image.data(), sizeof header);
  std::memcpy(&text, &image.at(header.e_shoff + sizeof text), sizeof text);
  EXPECT_EQ(header.e_machine, EM_AARCH64);
  return static_cast<std::int64_t>(text.sh_addr);
}

class Aarch64 : public Sandbox {
 protected:
  void SetUp() override {
    if (spawn({"sh", "-c", "command -v qemu-aarch64 && command -v clang-19"}).status != 0) {
      GTEST_SKIP() << "this needs qemu-user and clang-19";
    }
    const Output built =
        spawn({"clang-19", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-static", "-nostdlib",
               data_path("../runtime/aarch64_runner.c"), "-o", "runner"});
    ASSERT_EQ(built.status, 0) << built.err;
  }

  /// Builds a bundle for the guard, runs the call from it, and compares each element of `out`.
  static void check(const std::string& guard_text, const std::string& call_text,
                    long double (*reference)(long double, long double)) {
    SCOPED_TRACE(call_text);
    const auto store = Store::open_bundle(bundle(guard_text, "arm", {"--target", "aarch64"}));
    const Call call(bound(call_text));
    const Entry entry = store->entries_of(call.guard().op, 1).at(0);
    const Guard guard = bound(entry.guard);
    const Symbols symbols = match(guard, call).value();
    const Recipe::Launch launch = parse_recipe(entry.recipe).launches.at(0);
    const std::string image = store->artifact(entry.artifact).value().image;

    constexpr std::int64_t room = 100'001;  // Odd, so that the tensors are not aligned.
    std::string memory(3 * room, '\0');
    Job job{std::ssize(image),
            entry_of(image),
            std::ssize(memory),
            std::get<Recipe::Range>(launch.geometry).units.evaluate(symbols),
            {},
            {},
            {}};
    for (std::size_t i = 0; i < launch.integers.size(); ++i)
      job.integers.at(i) = launch.integers[i].evaluate(symbols);
    std::vector<TensorView> tensors;  // The output is the first.
    for (std::int64_t i = 0; const Recipe::Operand& operand : launch.operands) {
      const Value& value = call.guard()[operand.argument.empty() ? "out" : operand.argument];
      if (operand.source == Recipe::Operand::Source::constant) {
        job.operands.at(i) = operand.index;
      } else if (const auto* pattern = value.as<TensorPattern>()) {
        job.is_pointer.at(i) = 1;
        job.operands.at(i) = i * room;
        tensors.emplace_back(&memory.at(i * room), meta_of(*pattern));
      } else {
        job.operands.at(i) = value.as<Number>()->bits.value();
      }
      ++i;
    }
    const std::vector<Index> indices = all_indices(tensors[0].sizes());
    for (int count = 0; const Index& index : indices) {
      for (const TensorView& input : std::span(tensors).subspan(1))
        set_element(input, index, 5 * std::sin(++count));
    }

    const Output ran =
        spawn({"qemu-aarch64", "runner"},
              std::string(reinterpret_cast<char*>(&job), sizeof job) + image + memory);
    ASSERT_EQ(ran.status, 0) << ran.err;
    std::ranges::copy(ran.out, memory.begin());
    for (const Index& index : indices) {
      const long double expected =
          reference(element(tensors[1], index).real(), element(tensors.back(), index).real());
      ASSERT_LE(std::abs(element(tensors[0], index) - expected),
                (3 * epsilon_of(tensors[0].dtype()) * std::abs(expected)) + 1e-7);
    }
  }
};

TEST_F(Aarch64, KernelsComputeTheRightValuesUnderEmulation) {
  check("add(f32[A,B], f32[B], alpha=float, out=f32[A,B])",
        "add(f32[5,37], f32[37], alpha=0.5, out=f32[5,37])",
        [](long double a, long double b) { return a + (b / 2); });
  check("mul(f16[A,B], bf16[A,B]{strides=[1,A]}, out=f32[A,B])",
        "mul(f16[41,70], bf16[41,70]{strides=[1,41]}, out=f32[41,70])",
        [](long double a, long double b) { return a * b; });
  check("maximum(i8[N,3], i8[3], out=i8[N,3])", "maximum(i8[500,3], i8[3], out=i8[500,3])",
        [](long double a, long double b) { return std::max(a, b); });
  check("tanh(f16[N], out=f16[N])", "tanh(f16[1003], out=f16[1003])",
        [](long double a, long double) { return std::tanh(a); });
  check("exp(f64[N], out=f64[N])", "exp(f64[1003], out=f64[1003])",
        [](long double a, long double) { return std::exp(a); });
}

}  // namespace
}  // namespace kernary::test
