#include "runtime/backends/cuda/cublas.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "compiler/driver/nvrtc_search.h"

namespace kernary::cuda {
namespace {

int type_of(DType dtype) {
  if (dtype == DType::f32) return blas::f32;
  return dtype == DType::f16 ? blas::f16 : blas::bf16;
}

/// `strides` go along the batch, the rows and the columns. That of a size of 1 can be anything.
std::optional<Gemm::Matrix> matrix_of(DType dtype, std::int64_t rows, std::int64_t columns,
                                      std::span<const std::int64_t> strides) {
  for (const bool is_transposed : {false, true}) {
    const std::int64_t length = is_transposed ? rows : columns;
    const std::int64_t lines = is_transposed ? columns : rows;
    const std::int64_t step = strides[is_transposed ? 1 : 2];
    const std::int64_t leading = lines == 1 ? length : strides[is_transposed ? 2 : 1];
    if ((length == 1 || step == 1) && leading >= length && leading <= INT32_MAX && strides[0] >= 0)
      return Gemm::Matrix{type_of(dtype), is_transposed ? 1 : 0, static_cast<int>(leading),
                          strides[0]};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Gemm> Gemm::of(const Recipe::MatrixProduct& product,
                             std::span<const std::int64_t> integers) {
  const auto is_size = [](std::int64_t size) { return size > 0 && size <= INT32_MAX; };
  if (!std::ranges::all_of(integers.first(4), is_size)) return std::nullopt;
  const auto size = [&](std::size_t i) { return static_cast<int>(integers[i]); };
  const auto left = matrix_of(product.factors, size(1), size(3), integers.subspan(4));
  const auto right = matrix_of(product.factors, size(3), size(2), integers.subspan(7));
  const auto result = matrix_of(product.result, size(1), size(2), integers.subspan(10));
  if (!left || !right || !result || result->is_transposed != 0) return std::nullopt;
  const bool is_tf32 = product.factors == DType::f32 && environment("KERNARY_CUDA_TF32") == "1";
  return Gemm{size(0), size(1), size(2), size(3),
              *left,   *right,  *result, is_tf32 ? blas::compute_tf32 : blas::compute_f32};
}

std::unique_ptr<Cublas> Cublas::open(int driver_version) {
  const auto named = environment("KERNARY_CUBLAS");
  if (named && *named != "0") return std::unique_ptr<Cublas>(new Cublas(*named));
  // cuBLAS loads the usual driver, and would know nothing of another's memory.
  if (named || environment("KERNARY_CUDA_DRIVER")) return nullptr;
  // The bare names come first, which find a copy that PyTorch has loaded.
  std::vector<std::filesystem::path> folders = cuda_library_folders();
  folders.emplace(folders.begin());
  for (const std::filesystem::path& folder : folders) {
    for (int major = driver_version / 1000; major >= 12; --major) {
      try {
        return std::unique_ptr<Cublas>(new Cublas(folder / fmt::format("libcublas.so.{}", major)));
      } catch (const Error& error) {
        if (error.code() == ErrorCode::out_of_memory) throw;
      }
    }
  }
  return nullptr;
}

template <class... Arguments>
void Cublas::call(const char* name, void* function, Arguments... arguments) const {
  constexpr int allocation_failed = 3;
  const int status = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  if (status == 0) return;
  fail(status == allocation_failed ? ErrorCode::out_of_memory : ErrorCode::device,
       "{} failed with status {}. With KERNARY_CUBLAS=0, Kernary uses its own kernels.", name,
       status);
}

Cublas::Cublas(const std::string& library) {
  void* loaded = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto symbol = [&](const char* name) {
    void* address = loaded != nullptr ? ::dlsym(loaded, name) : nullptr;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps it for each thread.
    if (address == nullptr) fail(ErrorCode::load, "cuBLAS cannot be loaded: {}", ::dlerror());
    return address;
  };
  set_stream_ = symbol("cublasSetStream_v2");
  set_workspace_ = symbol("cublasSetWorkspace_v2");
  gemm_ = symbol("cublasGemmStridedBatchedEx");
  call("cublasCreate", symbol("cublasCreate_v2"), &handle_);
  call("cublasSetMathMode", symbol("cublasSetMathMode"), handle_, blas::no_narrow_partial_sums);
}

void Cublas::multiply(const Gemm& gemm, std::span<const std::int64_t> addresses,
                      CudaStream stream) {
  static constexpr float one = 1;
  static constexpr float zero = 0;
  const auto address = [&](std::size_t i) { return std::bit_cast<void*>(addresses[i]); };
  const auto& [batches, rows, columns, depth, left, right, result, compute] = gemm;
  const std::scoped_lock lock(mutex_);
  // In this order, since a stream resets the workspace. Its own would allocate during a capture.
  call("cublasSetStream", set_stream_, handle_, stream.handle());
  call("cublasSetWorkspace", set_workspace_, handle_,
       std::bit_cast<void*>((addresses[3] + 255) / 256 * 256), workspace_bytes - 256);
  call("cublasGemmStridedBatchedEx", gemm_, handle_, right.is_transposed, left.is_transposed,
       columns, rows, depth, &one, address(1), right.type, right.leading, right.batch_stride,
       address(0), left.type, left.leading, left.batch_stride, &zero, address(2), result.type,
       result.leading, result.batch_stride, batches, compute, blas::any_algorithm);
}

}  // namespace kernary::cuda
