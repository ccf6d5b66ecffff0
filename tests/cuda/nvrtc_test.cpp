#include <elf.h>

#include <cstring>
#include <set>

#include "cache/store/store.h"
#include "compiler/driver/nvrtc_search.h"
#include "compiler/frontend/op_definition.h"
#include "tests/cuda/every_form.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

template <class T>
T read_at(const std::string& image, std::size_t offset) {
  T value;
  std::memcpy(&value, &image.at(offset), sizeof value);
  return value;
}

/// Each function's bytes of local memory, which is also where registers spill.
std::vector<std::uint32_t> frame_sizes(const std::string& cubin) {
  constexpr std::uint16_t frame_size_attribute = 0x1104;
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](std::size_t i) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + (i * sizeof(Elf64_Shdr)));
  };
  std::vector<std::uint32_t> sizes;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr info = section(i);
    if (std::string_view(&cubin.at(section(header.e_shstrndx).sh_offset + info.sh_name)) !=
        ".nv.info")
      continue;
    for (std::size_t at = info.sh_offset; at < info.sh_offset + info.sh_size;) {
      if (read_at<std::uint16_t>(cubin, at) == frame_size_attribute)
        sizes.push_back(read_at<std::uint32_t>(cubin, at + 8));
      at += 4 + (cubin[at] == 4 ? read_at<std::uint16_t>(cubin, at + 2) : 0);
    }
  }
  return sizes;
}

/// These use the real NVRTC, and need no GPU.
class Nvrtc : public Sandbox {
 protected:
  void SetUp() override {
    try {
      library = find_nvrtc().front();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static std::vector<Artifact> artifacts(const std::string& manifest,
                                         const std::vector<std::string>& options) {
    const auto store = Store::open_bundle(bundle(manifest, "test.kbundle", options));
    std::vector<Artifact> all;
    for (const std::string& key : store->artifact_keys())
      all.push_back(store->artifact(key).value());
    return all;
  }

  fs::path library;
};

TEST_F(Nvrtc, BuildsEveryBuiltInWithNoLocalMemory) {
  std::string manifest =
      "div(i64[9,9]@cuda, i16[], rounding_mode=floor)\ndiv(f64[9]@cuda, 2, rounding_mode=floor)\n"
      "tanh(c128[9]@cuda)\nexp(c64[9]@cuda{keys=[CUDA,Conjugate]})\nmul(u8[A,B,C]@cuda{strides=*}, "
      "c128[])\n"
      "add(bf16[64,64]@cuda, f16[64,64]@cuda{strides=[1,64]})\nlogical_not(bool[99]@cuda)\n";
  manifest += "threshold(f16[999]@cuda, 1, 2)\n";
  std::set<std::string> named = {"threshold", "winograd_conv2d"};  // That one is for CPUs.
  for (const std::string& call : calls_of_every_form()) {
    manifest += on_cuda(call) + "\n";
    named.insert(call.substr(0, call.find('(')));
  }
  for (const std::string_view name : built_in_names()) {
    if (named.contains(std::string(name))) continue;
    const OpDefinition op = OpDefinition::built_in(name).value();
    ASSERT_EQ(op.overloads().back().form, Declaration::Form::elementwise) << name;
    const std::string tensor =
        name.starts_with("bitwise") ? "i16[9,9]@cuda{strides=[10,1]}" : "f16[999]@cuda";
    std::string arguments;
    for (const Parameter& parameter : op.overloads().back().schema) {
      if (parameter.type != ParameterType::tensor || parameter.optional) continue;
      arguments += arguments.empty() ? "" : ", ";
      arguments +=
          parameter.dtypes.has(DType::f16) || name.starts_with("bitwise") ? tensor : "bool[]";
    }
    manifest += std::string(name) + "(" + arguments + ")\n";
  }
  const std::vector<Artifact> built =
      artifacts(manifest, {"--target", "sm_80", "--target", "sm_90"});
  EXPECT_GT(built.size(), 2 * built_in_names().size());
  for (const Artifact& artifact : built) {
    EXPECT_THAT(frame_sizes(artifact.image), AllOf(Not(IsEmpty()), ::testing::Each(0)))
        << artifact.plan;
  }
}

TEST_F(Nvrtc, RefusesAMutableGlobalButNotAConstantTable) {
  write("calls", "f(i32[9]@cuda)");
  const auto compile = [](const std::string& global, const std::string& value, const char* target) {
    write("f.cu",
          global + "\n#pragma kernary elementwise f(Tensor x)\nint f(int x) { " + value + " }");
    return kernary({"precompile", "calls", "-o", "b", "--target", target, "--kernels", "f.cu"});
  };
  for (const char* target : {"sm_80", "compute_80"}) {
    EXPECT_THAT(compile("int calls;", "return ++calls;", target).err, HasSubstr("mutable global"));
    EXPECT_THAT(compile("", "static int seen[4] = {1}; return seen[x & 3] += x;", target).err,
                HasSubstr("mutable global"));
    EXPECT_EQ(
        compile("constexpr int table[] = {2, 3, 5, 7};", "return table[x & 3];", target).status, 0);
  }
}

TEST_F(Nvrtc, RefusesARowBodyWhoseCallsVary) {
  write("f.cu",
        "#pragma kernary row f(Tensor x)\nfloat f(Row<f32> row, f32 x) { return x > 1 ? row.sum(x) "
        ": x; }");
  write("calls", "f(f32[9]@cuda)");
  for (const char* target : {"sm_80", "compute_80"}) {
    EXPECT_THAT(
        kernary({"precompile", "calls", "-o", "b", "--target", target, "--kernels", "f.cu"}).err,
        AllOf(HasSubstr("f.cu:1:"), HasSubstr("run-time condition")));
  }
}

TEST_F(Nvrtc, ThatCheckCanSeeLocalMemory) {
  write("f.cu",
        "#pragma kernary elementwise f(Tensor x)\n"
        "int f(int x) { int t[64]; for (int i = 0; i < 64; ++i) t[i] = x * i; t[x & 7] = 1; return "
        "t[x & 63]; }");
  const auto built = artifacts("f(i32[9]@cuda)", {"--target", "sm_80", "--kernels", "f.cu"});
  EXPECT_THAT(frame_sizes(built.at(0).image), ::testing::Contains(::testing::Gt(0)));
}

TEST_F(Nvrtc, PtxHasWideAccessesAndNoDivision) {
  for (const Artifact& artifact :
       artifacts("add(f32[A,B,C]@cuda, f32[A,1,C]@cuda)\nadd(f16[B,768]@cuda, f16[768]@cuda)",
                 {"--target", "compute_80"})) {
    const std::size_t second_function = artifact.image.rfind(".entry");
    for (const std::string& function :
         {artifact.image.substr(0, second_function), artifact.image.substr(second_function)}) {
      EXPECT_THAT(function, AllOf(::testing::ContainsRegex("ld[.a-z]*\\.v4"),
                                  ::testing::ContainsRegex("st[.a-z]*\\.v4"),
                                  Not(HasSubstr("div.")), Not(HasSubstr("rem."))));
    }
    EXPECT_THAT(kernary({"show", artifact.key, "--bundle", "test.kbundle"}).out,
                HasSubstr(".target sm_80"));
  }
}

TEST_F(Nvrtc, IndexingMoves128BitsOfARowAtOnce) {
  const std::vector<Artifact> built = artifacts(
      "index_select(f32[N,D]@cuda, 0, i64[J]@cuda)\nembedding(i64[S]@cuda, f16[V,768]@cuda)\n"
      "index(u8[N,D]@cuda, [i64[J]@cuda])\nindex_put(f32[N,D]@cuda, [i64[J]@cuda], f32[J,D]@cuda)",
      {"--target", "compute_80"});
  EXPECT_EQ(built.size(), 4);
  for (const Artifact& artifact : built) {
    EXPECT_THAT(artifact.image, AllOf(HasSubstr("ld.global.nc.v4"), HasSubstr("st.global.v4")));
  }
}

TEST_F(Nvrtc, OneBundleHoldsCpuCodeAndManyGpusAndIsReproducible) {
  const std::string manifest =
      R"j({"targets": ["x86-64-v3", "sm_75", "sm_121", "compute_90"], "calls": ["neg(f32[N])", "neg(f32[N]@cuda)"]})j";
  const std::string first = read(bundle(manifest));
  EXPECT_EQ(kernary({"ls", "test.kbundle", "--json"}).json_lines().size(), 4);
  EXPECT_EQ(kernary({"verify", "test.kbundle", "--covers", "-"}, "neg(f32[7]@cuda:3)\nneg(f32[7])")
                .status,
            0);
  fs::remove_all("build-cache");
  EXPECT_TRUE(read(bundle(manifest)) == first);
}

TEST_F(Nvrtc, CompilesEveryMathsFunctionInEverySpelling) {
  write("once.h", "#pragma once\nconstexpr float table[] = {1, 2};");
  write("f.cu",
        "#include <cmath>\n#include \"once.h\"\n#include \"once.h\"\n"
        "#pragma kernary elementwise f(Tensor x, str mode, int[] list, Tensor? y=none)\n"
        "template <class T> __device__ __forceinline__ T f(T x, Choice mode, IntList list, "
        "Optional<T> y) {\n"
        "  return exp(x) + expf(x) + std::exp(x) + pow(x, y.value_or(2)) + erf(x) + log1p(x) + "
        "sin(x) + max(x, 0) +\n"
        "    (mode == \"a\") + list[0] + table[x > 0] + std::numeric_limits<T>::epsilon() + (x < "
        "INFINITY) + rsqrtf(x); }");
  EXPECT_EQ(artifacts("f(f32[9]@cuda, a, [1])\nf(f64[9]@cuda, b, [])",
                      {"--target", "sm_90", "--kernels", "f.cu"})
                .size(),
            2);
}

TEST_F(Nvrtc, NamesTheUsersLineAndAnUnknownArchitecture) {
  write("f.cu", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return oops; }");
  EXPECT_THAT([] { artifacts("f(f32[9]@cuda)", {"--target", "sm_80", "--kernels", "f.cu"}); },
              Fails("f.cu(2)", "oops"));
  EXPECT_THAT([] { artifacts("neg(f32[9]@cuda)", {"--target", "sm_81"}); },
              Fails("does not know the architecture sm_81", "80"));
}

TEST_F(Nvrtc, IsFoundInAPipPackageAndItsAbsenceIsExplained) {
  const fs::path folder = root() / "venv/lib/python3.12/site-packages/nvidia/cu13/lib";
  fs::create_directories(folder);
  fs::create_symlink(library, folder / "libnvrtc.so.13");
  for (const char* name : {"KERNARY_NVRTC", "CUDA_HOME", "CUDA_PATH"}) set_env(name, std::nullopt);
  set_env("VIRTUAL_ENV", root() / "venv");
  EXPECT_EQ(find_nvrtc().front(), folder / "libnvrtc.so.13");
  set_env("KERNARY_NVRTC", "absent.so");
  EXPECT_THAT([] { artifacts("neg(f32[9]@cuda)", {"--target", "sm_80"}); },
              Fails("no compiler is installed", "absent.so"));
}

}  // namespace
}  // namespace kernary::test
