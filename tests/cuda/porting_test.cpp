// Kernels that were not written for Kernary. Those with library headers need the real NVRTC, so
// their values are checked on a GPU or, for standard C++, on the CPU.

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cache/store/store.h"
#include "compiler/driver/cuda_headers.h"
#include "compiler/driver/nvrtc_search.h"
#include "tests/cuda/gpu_test.h"

namespace kernary::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

fs::path kernel_file(const char* name) { return data_path("porting") / name; }

/// What standard.cu gives for each `which`.
std::vector<double> standard_results(double x) {
  int exponent = 0;
  double whole = 0;
  const double fraction = std::frexp(x, &exponent) + std::modf(x, &whole);
  std::array values = {x, 2.0, -x, 0.0, x * x};
  std::ranges::sort(values);
  return {x * std::numbers::sqrt2_v<float>,
          std::numbers::e + std::numbers::ln2 + 24 + (std::numbers::pi * x),
          (x * x) + (2 * x) + 3,
          values[3] + values[0],
          std::popcount(std::bit_cast<std::uint64_t>(x)) + 4.0,
          std::max(x, std::numbers::pi) + std::clamp(x, 0.0, 1.0),
          (x < 0 ? 1 : 0) + 53.0 + 3,
          (8 * fraction) + exponent + whole + std::round(x) + std::ilogb(x) + (x > 0 ? 2 : 1)};
}

void check_standard_cpp(const auto& run) {
  const std::vector<double> xs = {0.75, -2.5, 1000.125};
  for (std::size_t which = 0; which < standard_results(1).size(); ++which) {
    std::vector<double> expected;
    std::ranges::transform(xs, std::back_inserter(expected),
                           [&](double x) { return standard_results(x)[which]; });
    EXPECT_THAT(run(xs, which), Pointwise(DoubleNear(1e-11), expected)) << which;
  }
}

class Porting : public Sandbox {};

TEST_F(Porting, StandardCppRunsOnTheCpu) {
  const Op op = Cache({.kernels = {kernel_file("standard.cu")}}).op("standard");
  check_standard_cpp([&](const std::vector<double>& xs, std::size_t which) {
    return values_of(op(make_tensor(DType::f64, xs), which));
  });
  EXPECT_THAT([&] { op(make_tensor(DType::f32, {1, 13}), 0); }, Fails("assertion on line 30"));
}

TEST_F(Porting, NdebugTurnsAssertionsOff) {
  write("f.cpp",
        "#define NDEBUG\n#include <cassert>\n#pragma kernary elementwise f(Tensor x)\n"
        "int f(int x) { assert(x > 0); return x; }");
  EXPECT_THAT(values_of(Cache({.kernels = {"f.cpp"}}).op("f")(make_tensor(DType::i32, {-1}))),
              ElementsAre(-1));
}

TEST_F(Porting, AFilesOwnFunctionOverloadsTheLibrarysAloneAndFused) {
  write("f.cpp", R"(#include <cmath>
using namespace std;
extern "C" { inline int pow(int b, int n) { return n == 2 ? b * b + 100 : 0; } }
inline int max(int a, int b) { return a > b ? a : b; }
float ldexpf(float x, int) { return x; }
template <class T> T lerp(T, T, T) { return 0; }
#pragma kernary elementwise f(Tensor x)
double f(double x) { return pow(x, 2.0) + max(x, 0.5) + pow(3, 2) + ldexpf(1, 9) + lerp(x, x, x); }
#pragma kernary elementwise erfc(Tensor x)
double erfc(double x) { return 7; }
#pragma kernary graph g(f64[N] x) -> y
{
  y = neg(f(x))
}
)");
  const Cache cache({.kernels = {"f.cpp"}});
  const Tensor x = make_tensor(DType::f64, {1.5, 0.25});
  EXPECT_THAT(values_of(cache.op("f")(x)), ElementsAre(113.75, 110.5625));
  EXPECT_THAT(values_of(cache.op("g")(x)), ElementsAre(-113.75, -110.5625));
  EXPECT_THAT(values_of(cache.op("erfc")(make_tensor(DType::f32, {1}))), ElementsAre(7));
}

TEST_F(Porting, WhatAKernelCannotHaveIsExplained) {
  for (const auto& [code, advice] :
       {std::pair("double f(double x) { return std::exp(1000.0L + x); }", "no long double"),
        std::pair("#include <vector>\ndouble f(double x) { return x; }", "need no heap")}) {
    write("f.cpp", std::string("#pragma kernary elementwise f(Tensor x)\n") + code);
    EXPECT_THAT([] { Cache({.kernels = {"f.cpp"}}).op("f")(make_tensor(DType::f64, {1})); },
                Fails(advice));
  }
}

TEST_F(Porting, AHeaderThatAddsNothingIsNotParsed) {
  const auto headers_for = [](const std::string& use) {
    const std::string source = "#include <algorithm>\nfloat f(float x) { return " + use + "; }";
    return Sources("f.cpp", source, {}).includes(Library::standard);
  };
  EXPECT_FALSE(headers_for("std::max(x, std::sqrtf(x)) /* std::sort */"));
  EXPECT_TRUE(headers_for("*std :: max_element(&x, &x + 1)"));
}

TEST_F(Porting, ManyValuesOfACompileTimeParameterEarnOneWarning) {
  write("f.cpp",
        "#pragma kernary elementwise f(Tensor x, int seed, bool flag)\n"
        "int f(int x, i64 seed, bool) { return x + seed; }");
  const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
  ::testing::internal::CaptureStderr();
  for (int seed = 0; seed < 40; ++seed) f(make_tensor(DType::i32, {1}), seed, seed % 2 == 0);
  const std::string said = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(said, AllOf(HasSubstr("values of seed"), HasSubstr("Scalar")));
  EXPECT_EQ(std::ranges::count(said, '\n'), 1);
}

class PortingToNvrtc : public Sandbox {
 protected:
  void SetUp() override {
    try {
      nvrtc = find_nvrtc().front();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    if (find_cuda_headers(nvrtc).empty()) GTEST_SKIP() << "CUDA's headers are not installed";
  }

  /// The PTX of a call, or else the error.
  static std::string ptx_of(const fs::path& file, const std::string& call,
                            const char* target = "compute_80") {
    write("calls", call);
    const Output built =
        kernary({"precompile", "calls", "-o", "b", "--target", target, "--kernels", file});
    if (built.status != 0) return built.err;
    const auto store = Store::open_bundle("b");
    return store->artifact(store->artifact_keys().front()).value().image;
  }

  /// Gives NVRTC a folder of its own, in which it has no headers.
  void install_nvrtc_alone() {
    fs::create_directories("cuda/lib");
    for (const fs::path& library : find_nvrtc())
      fs::create_symlink(library, "cuda/lib" / library.filename());
    set_env("KERNARY_NVRTC", root() / "cuda/lib" / nvrtc.filename());
  }

  fs::path nvrtc;
};

TEST_F(PortingToNvrtc, StandardCppCompiles) {
  EXPECT_THAT(ptx_of(kernel_file("standard.cu"), "standard(f32[9]@cuda, 3)"),
              AllOf(HasSubstr(".entry"), HasSubstr("__assertfail")));
}

TEST_F(PortingToNvrtc, RealCudaUsesTheInstructionsThatItAsksFor) {
  const fs::path file = kernel_file("real.cu");
  EXPECT_THAT(ptx_of(file, "twice_plus(f16[N]@cuda, f16[N]@cuda)"),
              AllOf(HasSubstr("fma.rn.f16x2"), HasSubstr("vprintf")));
  EXPECT_THAT(ptx_of(file, "floor_at(bf16[N]@cuda, float)"), HasSubstr("cvt.rn.bf16.f32"));
  EXPECT_THAT(ptx_of(file, "widen(f8e4m3[N]@cuda)", "compute_90a"), HasSubstr("e4m3x2"));
  EXPECT_THAT(ptx_of(file, "row_sums(f32[M,N]@cuda)"),
              AllOf(HasSubstr("shfl.sync"), HasSubstr(".minnctapersm 3")));
  EXPECT_THAT(ptx_of(file, "tile_product(f16[16,16]@cuda, f16[16,16]@cuda)"),
              HasSubstr("wmma.mma"));
}

TEST_F(PortingToNvrtc, AFilesOwnFunctionOverloadsCudas) {
  write("f.cu", R"(
__device__ inline float2 make_float2(float both) { return make_float2(both, both); }
__device__ inline float2 make_pair_of(float x) { return make_float2(x); }
__device__ inline float2 fmaxf(float2 a, float2 b) { return make_float2(fmaxf(a.x, b.x), b.y); }
__device__ inline void atomicMax(float* at, float x) { atomicMax((int*)at, __float_as_int(x)); }
#pragma kernary general f(f32![N] x) pointers(x) cuda(f(x)) grid(1) block(1)
__global__ void f(float* x) { atomicMax(x, fmaxf(make_pair_of(x[1]), make_float2(x[2])).x); }
)");
  EXPECT_THAT(ptx_of("f.cu", "f(f32[9]@cuda)"), HasSubstr("atom.global.max.s32"));
}

TEST_F(PortingToNvrtc, RefusesToSynchroniseAGrid) {
  write("f.cu",
        "#include <cooperative_groups.h>\n#pragma kernary general f(f32![N] x) cuda(f()) grid(2) "
        "block(32)\n"
        "__global__ void f() { cooperative_groups::this_grid().sync(); }");
  EXPECT_THAT(ptx_of("f.cu", "f(f32[9]@cuda)"), HasSubstr("cooperative launch"));
}

TEST_F(PortingToNvrtc, TheHeadersAreInTheKeyAndTheirAbsenceIsExplained) {
  install_nvrtc_alone();
  write("f.cu",
        "#include <cuda_fp16.h>\n#include <math_constants.h>\n"
        "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return x + CUDART_PI_F; }");
  EXPECT_THAT(ptx_of("f.cu", "f(f32[9]@cuda)"),
              AllOf(HasSubstr("pip install"), HasSubstr("nvidia-cuda-cccl"), HasSubstr("f.cu(4)")));
  for (const char* header :
       {"cuda_fp16.h", "nv/target", "cuda/std/type_traits", "cuda/std/utility"})
    write(fs::path("cuda/include") / header,
          "#pragma once\nnamespace cuda::std { void move(), forward(); }");
  for (const auto& [value, bits] :
       {std::pair("3.0f", "0f40400000"), std::pair("4.0f", "0f40800000")}) {
    write("cuda/include/math_constants.h", std::string("#define CUDART_PI_F ") + value);
    EXPECT_THAT(ptx_of("f.cu", "f(f32[9]@cuda)"), HasSubstr(bits));
  }
}

TEST_F(PortingToNvrtc, HalfWorksWithNoHeadersInstalled) {
  install_nvrtc_alone();
  write("f.cu",
        "#include <cuda_fp16.h>\n#pragma kernary general f(f16![N] x) pointers(x) cuda(f(x)) "
        "grid(1) block(1)\n"
        "__global__ void f(__half* x) { *x = __float2half(max(*x, 1.0f) * __half2float(*x)); }");
  EXPECT_THAT(ptx_of("f.cu", "f(f16[9]@cuda)"), HasSubstr(".entry"));
}

class GpuPorting : public GpuTest {};

TEST_F(GpuPorting, AnElementwiseBodyGetsItsRowMajorIndexInAnyLayout) {
  write("f.cpp",
        "#pragma kernary elementwise f(Tensor x) indexed\n"
        "template <class T> T f(T x, i64 index) { return 10000 * x + index; }");
  const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
  for (const std::int64_t columns : {3, 41}) {
    constexpr std::int64_t rows = 50;
    const Tensor ones = make_tensor(DType::f32, std::vector<double>(rows * columns, 1));
    const Tensor on_device = on_gpu(values_of(ones));
    std::vector<double> expected(rows * columns);
    std::iota(expected.begin(), expected.end(), 10000);
    for (const auto& [down, across] :
         {std::pair(columns, 1L), std::pair(1L, rows), std::pair(0L, 1L)}) {
      const auto view = [&, down = down, across = across](const Tensor& flat) {
        return TensorView(flat.data<float>(), {rows, columns},
                          {.strides = {down, across}, .device = flat.device()});
      };
      if (compiles_for_cpu()) {
        EXPECT_EQ(values_of(f(view(ones))), expected);
      }
      EXPECT_EQ(fetched(f(view(on_device))), expected);
    }
  }
}

TEST_F(GpuPorting, StandardCppGivesTheSameValues) {
  if (!is_real()) GTEST_SKIP() << "the stand-in cannot compile libcu++";
  const Op op = Cache({.kernels = {kernel_file("standard.cu")}}).op("standard");
  check_standard_cpp([&](const std::vector<double>& xs, std::size_t which) {
    return fetched(op(on_gpu(xs, DType::f64), which));
  });
}

TEST_F(GpuPorting, RealCudaGivesTheRightValues) {
  if (!is_real()) GTEST_SKIP() << "the stand-in cannot compile CUDA's headers";
  const Cache cache({.kernels = {kernel_file("real.cu")}});
  EXPECT_THAT(
      fetched(cache.op("twice_plus")(on_gpu({1, 2}, DType::f16), on_gpu({10, 20}, DType::f16))),
      ElementsAre(12, 24));
  EXPECT_THAT(fetched(cache.op("floor_at")(on_gpu({-3, 2}, DType::bf16), 0.5)),
              ElementsAre(0.5, 2));
  std::vector<double> numbers(256);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto shaped = [](const Tensor& flat, std::int64_t rows) {
    return TensorView(flat.data(),
                      TensorMeta(flat.dtype(), {rows, 256 / rows}, {.device = flat.device()}));
  };
  const Tensor x = on_gpu(numbers);
  EXPECT_THAT(fetched(cache.op("row_sums")(shaped(x, 2))), ElementsAre(8128, 24512));
  EXPECT_THAT(fetched(cache.op("row_maxima")(shaped(x, 2))), ElementsAre(127, 255));
  std::vector<double> identity(256);
  for (std::size_t i = 0; i < 256; i += 17) identity[i] = 1;
  const Tensor a = on_gpu(numbers, DType::f16);
  const Tensor b = on_gpu(identity, DType::f16);
  EXPECT_EQ(fetched(cache.op("tile_product")(shaped(a, 16), shaped(b, 16))), numbers);
}

}  // namespace
}  // namespace kernary::test
