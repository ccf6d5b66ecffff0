#pragma once

#include "cache/base/environment.h"
#include "compiler/driver/installation.h"
#include "compiler/driver/worker.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/backends/cuda/transfer.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {

/// Runs on the stand-in driver, or on the real one if KERNARY_TEST_GPU is set.
class GpuTest : public Sandbox {
 protected:
  static bool is_real() { return environment("KERNARY_TEST_GPU").has_value(); }

  /// A machine that only runs the GPU tests need not have LLVM.
  static bool compiles_for_cpu() { return fs::exists(worker_folder() / "kernary-llvm-worker"); }

  void SetUp() override {
    if (is_real()) {
      try {
        cuda::gpu(Device::cuda());
      } catch (const Error& error) {
        GTEST_SKIP() << "no GPU: " << error.what();
      }
      return;
    }
    const fs::path libraries = fs::canonical("/proc/self/exe").parent_path().parent_path() / "lib";
    set_env("KERNARY_CUDA_DRIVER", libraries / "libstand_in_driver.so");
    set_env("KERNARY_NVRTC", libraries / "libstand_in_nvrtc.so");
  }

  static Tensor on_gpu(const std::vector<double>& values, DType dtype = DType::f32,
                       Device device = Device::cuda()) {
    return cuda::upload(make_tensor(dtype, values, device));
  }
  static std::vector<double> fetched(const Tensor& tensor) {
    return values_of(cuda::download(tensor));
  }

  static CudaStream new_stream(Device device = Device::cuda()) {
    const cuda::Gpu::Scope scope(cuda::gpu(device));
    cuda::Handle handle = nullptr;
    cuda::api().create_stream(&handle, cuda::stream_non_blocking);
    return CudaStream::wrap(handle, device.index);
  }
};

/// For what only the stand-in can show: injected faults, other GPUs, and work that has not yet run.
class StandInTest : public GpuTest {
 protected:
  void SetUp() override {
    if (is_real()) GTEST_SKIP() << "this needs the stand-in driver";
    GpuTest::SetUp();
  }

  /// The image of a kernel `k`, whose parameter is `p`.
  static std::string compile(const std::string& parameter, const std::string& body) {
    WorkerPool pool({(worker_folder() / "kernary-nvrtc-worker").string(),
                     environment("KERNARY_NVRTC").value()});
    const auto reply =
        pool.ask({"compile", "sm_90",
                  "using P = " + parameter +
                      ";\n#define KERNARY_KERNEL(name, _) void name(P p)\nKERNARY_KERNEL(k, 1) {" +
                      body + "}",
                  ""});
    EXPECT_EQ(reply[0], "ok") << reply[1];
    return reply[1];
  }

  static std::size_t live_bytes() {
    std::size_t bytes = 0;
    cuda::Function<std::size_t*>("standInLiveBytes", 0)(&bytes);
    return bytes;
  }
};

}  // namespace kernary::test
