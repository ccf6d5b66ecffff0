#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/cuda/gpu_test.h"
#include "tests/runtime/plan_builder.h"

namespace kernary::test {
namespace {

class StandIn : public StandInTest {
 protected:
  /// In a process of its own, so that the driver starts afresh.
  static Output run_neg(std::vector<std::string> options = {}, const std::string& device = "cuda") {
    options.insert(options.begin(), {"run", "neg(f32[2]@" + device + ")"});
    return kernary(options);
  }

  /// Launches 64 threads of a kernel that takes one pointer, and waits.
  static void run_source(const std::string& body, void* pointer) {
    cuda::Gpu& gpu = cuda::gpu(Device::cuda());
    std::array<std::int64_t, 512> words = {std::bit_cast<std::int64_t>(pointer)};
    const CudaStream stream = CudaStream::wrap(nullptr, 0);
    gpu.launch({gpu.function(body, compile("int*", body), "k"), {{1, 1, 1}, {64, 1, 1}, 0}, words},
               stream);
    synchronize(stream);
  }
};

TEST_F(StandIn, HasShufflesBarriersAndSharedMemory) {
  const Tensor total = on_gpu({0}, DType::i32);
  run_source(
      "__shared__ int sums[2]; int x = threadIdx.x;"
      "for (int lanes = 16; lanes > 0; lanes /= 2) x += __shfl_xor_sync(~0U, x, lanes);"
      "sums[threadIdx.x / 32] = x; __syncthreads(); if (threadIdx.x == 0) *p = sums[0] + sums[1];",
      total.data());
  EXPECT_THAT(fetched(total), ElementsAre(63 * 64 / 2));
}

TEST_F(StandIn, CatchesABadAccess) {
  const Tensor memory = on_gpu(std::vector<double>(63), DType::i32);
  const cuda::Function<> clear_faults("standInClearFaults", 0);
  EXPECT_THAT([&] { run_source("p[threadIdx.x] = 1;", memory.data()); }, Fails("(700)"));
  clear_faults();
  EXPECT_THAT([&] { run_source("*(uint4*)(p + 1) = *(uint4*)(p + 8);", memory.data()); },
              Fails("(716)"));
  clear_faults();
}

TEST_F(StandIn, ARecipeMayHaveWeightsAndSeparateParameters) {
  using enum Recipe::Operand::Source;
  const std::array<float, 2> values = {0, 100};
  PlanBuilder builder;
  builder.recipe.weights = "key";
  builder.weights = std::as_bytes(std::span(values));
  Recipe::Launch& launch = builder.add_launch(
      "sm_90", compile("struct { float *x, *w, a; int n; }", "*p.x = *p.w + p.a * p.n;"),
      {{.argument = "x", .offset = 4}, {.source = weights, .offset = 4}, {real, "a"}});
  launch.integers = {-3};
  launch.parameter_bytes = {8, 8, 4, 4};
  launch.geometry = Recipe::Grid{{1, 1, 1}, {1, 1, 1}, 0};
  set_env("STAND_IN_PARAMETERS", "8 8 4 4");
  const Tensor x = on_gpu({0, 0});
  builder.run({arg("x", x), arg("a", 0.5)});
  EXPECT_THAT(fetched(x), ElementsAre(0, 98.5));
  launch.integers = {std::int64_t{1} << 31};
  EXPECT_THAT([&] { builder.run({arg("x", x), arg("a", 0.5)}); }, Fails("32-bit parameter"));
}

TEST_F(StandIn, ALaunchGoesToItsStreamAndNeverWaits) {
  const Op add = Cache().op("add");
  const Tensor x = on_gpu({0});
  const CudaStream named = new_stream();
  const CudaStream current = new_stream();
  {
    const StreamGuard guard(current);
    for (int round = 0; round < 2; ++round) add(x, 1, out(x));
    for (const CudaStream stream : {named, current, named}) add(x, 10, out(x), stream);
    std::thread([] { EXPECT_EQ(current_stream(Device::cuda()), Stream(Device::cuda())); }).join();
  }
  EXPECT_THAT(fetched(x), ElementsAre(0));
  synchronize(named);
  EXPECT_THAT(fetched(x), ElementsAre(20));
  synchronize(current);
  EXPECT_THAT(fetched(x), ElementsAre(32));
}

TEST_F(StandIn, ATemporaryIsFreedInStreamOrder) {
  const Op neg = Cache().op("neg");
  EXPECT_THAT(fetched(neg(neg(neg(on_gpu({5}))))), ElementsAre(-5));
}

TEST_F(StandIn, EachDeviceGetsItsOwnCodeAndTheCallersContextIsKept) {
  const Op neg = Cache().op("neg");
  const cuda::Gpu::Scope callers(cuda::gpu(Device::cuda(1)));
  cuda::Handle before = nullptr;
  cuda::Handle after = nullptr;
  cuda::api().current_context(&before);
  for (const Device device : {Device::cuda(0), Device::cuda(1)}) {
    const Tensor result = neg(on_gpu({1}, DType::f32, device));
    EXPECT_EQ(result.device(), device);
    EXPECT_THAT(fetched(result), ElementsAre(-1));
  }
  cuda::api().current_context(&after);
  EXPECT_EQ(after, before);
  EXPECT_EQ(kernary({"stats", "--json"}).json()["targets"], R"({"sm_86": 1, "sm_90": 1})"_json);
}

TEST_F(StandIn, AStreamOfAnotherDeviceIsRefusedEvenAfterAHit) {
  const Op neg = Cache().op("neg");
  const Tensor x = on_gpu({1});
  neg(x, new_stream());
  EXPECT_THAT([&] { neg(x, new_stream(Device::cuda(1))); },
              Fails("is on cuda:0, but its stream is of cuda:1"));
  EXPECT_THAT([&] { neg(x, CudaStream::wrap(new_stream(Device::cuda(1)).handle(), 0)); },
              Fails("another device"));
  EXPECT_THAT([&] { neg(make_tensor(DType::f32, {1}), new_stream()); }, Fails("is on cpu"));
}

TEST_F(StandIn, AnEmptyCallLaunchesAndAllocatesNothing) {
  for (const char* fault : {"cuLaunchKernel 1", "cuMemAllocFromPoolAsync 2"}) {
    set_env("STAND_IN_FAIL", fault);
    EXPECT_EQ(Cache().op("neg")(TensorMeta(DType::f32, {0, 3}, {.device = Device::cuda()})).numel(),
              0);
  }
}

TEST_F(StandIn, ADriverErrorIsNamedAndTheNextCallWorks) {
  const Tensor x = on_gpu({1});
  // An op of its own, since a module that another test has loaded stays loaded.
  write("k.cpp",
        "#pragma kernary elementwise unloaded(Tensor x)\nfloat unloaded(float x) { return -x; }");
  const Op neg = Cache({.kernels = {"k.cpp"}}).op("unloaded");
  for (const std::string function :
       {"cuModuleLoadData", "cuMemAllocFromPoolAsync", "cuLaunchKernel"}) {
    set_env("STAND_IN_FAIL", function + " 2");
    EXPECT_THAT([&] { neg(x); }, Fails(function, "Free some tensors"));
  }
  set_env("STAND_IN_FAIL", std::nullopt);
  EXPECT_THAT(fetched(neg(x)), ElementsAre(-1));
}

TEST_F(StandIn, TakesTheBestImageThatEachGpuCanRun) {
  bundle(
      R"j({"targets": ["sm_80", "sm_86", "compute_80", "x86-64-v2"], "calls": ["neg(f32[N]@cuda)", "neg(f32[N])"]})j");
  const std::vector<std::string> strictly = {"--bundle", "test.kbundle", "--on-miss", "error"};
  for (const auto& [gpu, target] :
       {std::pair("80", "sm_80"), {"89", "sm_86"}, {"90", "compute_80"}}) {
    set_env("STAND_IN_DEVICES", gpu);
    EXPECT_EQ(kernary({"show", "neg(f32[2]@cuda)", "--bundle", "test.kbundle", "--json"})
                  .json()["target"],
              target);
    EXPECT_EQ(run_neg(strictly).status, 0);
  }
  set_env("STAND_IN_VERSION", "12040");
  EXPECT_THAT(run_neg(strictly).err,
              AllOf(HasSubstr("PTX 9.0"), HasSubstr("CUDA 13.0"), HasSubstr("CUDA 12.4")));
  set_env("STAND_IN_DEVICES", "75");
  const Output too_old = run_neg(strictly);
  EXPECT_EQ(too_old.status, 1);
  EXPECT_THAT(too_old.err, HasSubstr("target is sm_75"));
}

TEST_F(StandIn, EachLackIsNamedWithItsRemedyAndTheCpuStillWorks) {
  EXPECT_THAT(run_neg({}, "cuda:2").err,
              AllOf(HasSubstr("no cuda:2"), HasSubstr("CUDA_VISIBLE_DEVICES")));
  set_env("STAND_IN_DEVICES", "200");
  EXPECT_THAT(run_neg().err, HasSubstr("does not know the architecture sm_200"));
  set_env("STAND_IN_DEVICES", "none");
  EXPECT_THAT(run_neg().err, HasSubstr("nvidia-smi"));
  set_env("STAND_IN_DEVICES", "90");
  set_env("STAND_IN_FAIL", "cuMemPoolCreate 0");
  EXPECT_THAT(run_neg().err, HasSubstr("too old: it has no cuMemPoolCreate"));
  set_env("KERNARY_CUDA_DRIVER", "libabsent.so");
  const Output no_driver = run_neg();
  EXPECT_EQ(no_driver.status, 2);
  EXPECT_THAT(no_driver.err, HasSubstr("Install NVIDIA's driver"));
  EXPECT_EQ(run_neg({}, "cpu").status, 0);
}

TEST_F(StandIn, AForkIsToldWhyItCannotUseCuda) {
  const Op neg = Cache().op("neg");
  const Tensor x = on_gpu({1});
  neg(x, out(x));
  const pid_t child = ::fork();
  if (child == 0) {
    const bool refuses = ::testing::Matches(Fails("fork", "spawn"))([&] { neg(x, out(x)); });
    ::_exit(refuses && values_of(Cache().op("neg")(make_tensor(DType::f32, {1})))[0] == -1 ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(StandIn, PreloadingLoadsOnTheDeviceThatIsAskedFor) {
  const Cache cache(
      {.bundles = {bundle("neg(f32[N]@cuda)", "b", {"--target", "sm_86", "--target", "sm_90"})}});
  cache.preload();
  cache.preload(Device::cuda(1));
  set_env("STAND_IN_FAIL", "cuModuleLoadData 2");
  EXPECT_THAT(fetched(cache.op("neg")(on_gpu({1}, DType::f32, Device::cuda(1)))), ElementsAre(-1));
  set_env("STAND_IN_FAIL", std::nullopt);
  set_env("STAND_IN_DEVICES", "75");
  EXPECT_THAT(kernary({"doctor", "--bundle", "b"}).out,
              ::testing::ContainsRegex("lacking +bundle"));
}

}  // namespace
}  // namespace kernary::test
