#pragma once

#include <kernary/stream.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "cache/recipe/recipe.h"
#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

/// cuBLAS's own numbers.
namespace blas {
inline constexpr int f32 = 0;
inline constexpr int f16 = 2;
inline constexpr int bf16 = 14;
inline constexpr int compute_f32 = 68;
inline constexpr int compute_tf32 = 77;
inline constexpr int any_algorithm = -1;
inline constexpr int no_narrow_partial_sums = 16;
}  // namespace blas

/// A batch of products in cuBLAS's terms. It is column-major, so it is given the transposes of the
/// two factors in the other order, and gives the transpose of the result.
struct Gemm {
  struct Matrix {
    int type;
    int is_transposed;
    int leading;
    std::int64_t batch_stride;
  };
  int batches, rows, columns, depth;
  Matrix left, right, result;
  int compute;

  /// From a product's `integers`. Nothing if cuBLAS cannot take those sizes or strides.
  static std::optional<Gemm> of(const Recipe::MatrixProduct& product,
                                std::span<const std::int64_t> integers);
};

/// cuBLAS on one device, whose context must be current. Safe to share, and never released.
class Cublas {
 public:
  /// What it needs of a call's workspace, wherever that starts.
  static constexpr std::size_t workspace_bytes = (std::size_t{32} << 20) + 256;

  /// Null if none is installed that works with this driver. Throws if KERNARY_CUBLAS names one
  /// that does not.
  static std::unique_ptr<Cublas> open(int driver_version);

  /// `addresses` are those of the left factor, the right one, the result and the workspace.
  void multiply(const Gemm& gemm, std::span<const std::int64_t> addresses, CudaStream stream);

 private:
  /// Throws unless it can be used.
  explicit Cublas(const std::string& library);

  template <class... Arguments>
  void call(const char* name, void* function, Arguments... arguments) const;

  void* set_stream_;
  void* set_workspace_;
  void* gemm_;
  Handle handle_ = nullptr;
  std::mutex mutex_;  ///< The handle holds the stream and the workspace.
};

}  // namespace kernary::cuda
