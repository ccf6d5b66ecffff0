// CUDA: compiling, which needs no GPU, and launching, which does.

#include "runtime/backends/cuda/gpu.h"

#include <fmt/format.h>
#include <kernary/kernary.h>

#include <fstream>

#include "cache/guard/notation.h"
#include "compiler/driver/driver.h"
#include "compiler/driver/installation.h"
#include "compiler/driver/nvrtc_search.h"
#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

constexpr int calls_per_turn = 20;

/// Skips the benchmark with the cause, if NVRTC or the GPU is missing.
void or_skip(benchmark::State& state, const std::function<void()>& measure) {
  try {
    measure();
  } catch (const Error& error) {
    state.SkipWithError(error.what());
  }
}

/// A plain kernel, sent to the same worker with no prelude.
std::string compile_bare(Target target, int constant) {
  static WorkerPool pool([] {
    std::vector<std::string> words = {worker_folder() / "kernary-nvrtc-worker"};
    for (const auto& library : find_nvrtc()) words.push_back(library);
    return words;
  }());
  const std::string source = fmt::format(
      "struct Operands {{ const float* a; const float* b; float* c; long n; }};\n"
      "extern \"C\" __global__ void bare(Operands p) {{\n"
      "  const long i = blockIdx.x * 256L + threadIdx.x;\n"
      "  if (i < p.n) p.c[i] = p.a[i] + {} * p.b[i];\n"
      "}}\n",
      constant);
  const protocol::Message reply = pool.ask({"compile", target.name(), source, ""});
  if (reply[0] != "ok") throw Error(reply[1]);
  return reply[1];
}

void nvrtc_miss_beside_a_bare_kernel(benchmark::State& state) {
  or_skip(state, [&] {
    std::ofstream("f.cu") << "#pragma kernary elementwise f(Tensor a, Tensor b, int k)\n"
                          << "template <class T> T f(T a, T b, i64 k) { return a + k * b; }\n";
    const OpDefinition op = OpDefinition::from_file("f.cu", "f");
    const Target target = Target::parse("sm_90");
    Driver driver;
    int constant = 2;
    const auto miss = [&] {
      const Guard guard =
          op.bind(parse_guard(fmt::format("f(f32[999]@cuda, f32[999]@cuda, {})", ++constant)))
              .guard;
      const auto variants = make_variants(op, make_plan(op.overloads()[0], guard), target);
      driver.compiler_for(DeviceType::cuda).compile(variants.back().programs.front());
    };
    compare(state, miss, [&] { compile_bare(target, ++constant); });
  });
}
BENCHMARK(nvrtc_miss_beside_a_bare_kernel)
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMillisecond);

/// Each turn is short enough not to fill the driver's queue, so this is time on the host.
void gpu_hit_beside_a_bare_launch(benchmark::State& state) {
  or_skip(state, [&] {
    cuda::Gpu& gpu = cuda::gpu(Device::cuda());
    const cuda::Gpu::Scope scope(gpu);
    const CudaStream stream = CudaStream::wrap(nullptr, 0);
    const std::shared_ptr<void> memory = gpu.allocate(4, stream);
    const TensorView x(memory.get(), TensorMeta(DType::f32, {1}, {.device = Device::cuda()}));
    const Op add = Cache().op("add");
    const cuda::Handle bare = gpu.function("bare", compile_bare(gpu.target(), 1), "bare");
    std::array<std::uintptr_t, 512> operands = {0, 0, 0, 1};
    std::fill_n(operands.begin(), 3, reinterpret_cast<std::uintptr_t>(memory.get()));
    void* parameter = operands.data();
    const cuda::Api& driver = cuda::api();
    compare(
        state,
        [&] {
          for (int i = 0; i < calls_per_turn; ++i) add(x, x, out(x));
        },
        [&] {
          for (int i = 0; i < calls_per_turn; ++i)
            driver.launch(bare, 1, 1, 1, 256, 1, 1, 0, nullptr, &parameter, nullptr);
        });
    synchronize(stream);
  });
}
BENCHMARK(gpu_hit_beside_a_bare_launch)
    ->UseManualTime()
    ->Iterations(21)
    ->Unit(benchmark::kMicrosecond);

/// The peer is a device-to-device copy that moves as many bytes, so `speedup` is the share of its
/// bandwidth.
void gpu_add(benchmark::State& state, DType dtype, bool broadcast, bool transposed) {
  or_skip(state, [&] {
    constexpr std::int64_t side = 8192;
    const cuda::Gpu& gpu = cuda::gpu(Device::cuda());
    const cuda::Gpu::Scope scope(gpu);
    const CudaStream stream = CudaStream::wrap(nullptr, 0);
    const std::size_t bytes = side * side * size_of(dtype);
    const std::shared_ptr<void> memory = gpu.allocate(3 * bytes, stream);
    const auto matrix = [&](std::size_t which, std::int64_t row_stride,
                            std::int64_t column_stride) {
      return TensorView(
          static_cast<char*>(memory.get()) + (which * bytes),
          TensorMeta(dtype, {side, side},
                     {.strides = {row_stride, column_stride}, .device = Device::cuda()}));
    };
    const TensorView a = matrix(0, side, 1);
    const TensorView b = transposed ? matrix(1, 1, side) : matrix(1, broadcast ? 0 : side, 1);
    const TensorView c = matrix(2, side, 1);
    const Op add = Cache().op("add");
    const cuda::Function<void*, const void*, std::size_t, cuda::Handle> copy("cuMemcpyDtoDAsync",
                                                                             3020);
    const std::size_t copied = (broadcast ? 2 : 3) * bytes / 2;
    const auto turn_of = [&](const std::function<void()>& call) {
      return [call, stream] {
        for (int i = 0; i < calls_per_turn; ++i) call();
        synchronize(stream);
      };
    };
    compare(state, turn_of([&] { add(a, b, out(c)); }), turn_of([&] {
              copy(static_cast<char*>(memory.get()) + copied, memory.get(), copied, nullptr);
            }));
  });
}
#define KERNARY_GPU_CASE(name, ...)             \
  BENCHMARK_CAPTURE(gpu_add, name, __VA_ARGS__) \
      ->UseManualTime()                         \
      ->Iterations(11)                          \
      ->Unit(benchmark::kMicrosecond)
KERNARY_GPU_CASE(f32, DType::f32, false, false);
KERNARY_GPU_CASE(f16, DType::f16, false, false);
KERNARY_GPU_CASE(broadcast, DType::f32, true, false);
KERNARY_GPU_CASE(transposed, DType::f32, false, true);

}  // namespace
}  // namespace kernary::bench

int main(int count, char** words) { return kernary::bench::run_all(count, words); }
