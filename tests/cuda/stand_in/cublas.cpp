// A stand-in for cuBLAS, in the same library as the driver's. It refuses what NVIDIA's manual
// forbids, and checks every address that a product touches.

#include <bit>
#include <cstdint>
#include <cstring>

#include "tests/cuda/stand_in/queue.h"

namespace stand_in {
namespace {

constexpr int invalid_argument = 7;
constexpr int unsupported = 15;
constexpr int f32 = 0;
constexpr int f16 = 2;
constexpr int tf32_compute = 77;

struct Blas {
  void* stream = nullptr;
  char* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// Column-major.
struct Matrices {
  char* data;
  int type;
  bool is_transposed;
  std::int64_t leading;
  std::int64_t batch_stride;

  [[nodiscard]] std::int64_t bytes() const { return type == f32 ? 4 : 2; }
  [[nodiscard]] char* at(int batch, int row, int column) const {
    const std::int64_t place = is_transposed ? column + (row * leading) : row + (column * leading);
    return data + (((batch * batch_stride) + place) * bytes());
  }
  [[nodiscard]] float read(Device& device, const char* address, std::uint32_t kept_bits) const {
    std::uint32_t bits = 0;
    if (device.check(address, bytes())) std::memcpy(&bits, address, bytes());
    if (type == f16)
      return static_cast<float>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits)));
    return std::bit_cast<float>(type == f32 ? bits & kept_bits : bits << 16);
  }
  void write(Device& device, char* address, float value) const {
    auto bits = std::bit_cast<std::uint32_t>(value);
    if (type == f16) {
      bits = std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
    } else if (type != f32) {
      bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    if (device.check(address, bytes())) std::memcpy(address, &bits, bytes());
  }
};

int products = 0;

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int standInProducts() { return products; }

int cublasCreate_v2(void** handle) {
  *handle = new Blas;
  return 0;
}

int cublasSetMathMode(void* /*handle*/, int /*mode*/) { return 0; }

int cublasSetStream_v2(void* handle, void* stream) {
  *static_cast<Blas*>(handle) = {stream};
  return 0;
}

int cublasSetWorkspace_v2(void* handle, char* workspace, std::size_t bytes) {
  Blas& blas = *static_cast<Blas*>(handle);
  blas = {blas.stream, workspace, bytes};
  return std::bit_cast<std::uintptr_t>(workspace) % 256 == 0 ? 0 : invalid_argument;
}

int cublasGemmStridedBatchedEx(void* handle, int a_op, int b_op, int m, int n, int k,
                               const float* alpha, char* a_data, int a_type, int lda,
                               std::int64_t a_stride, char* b_data, int b_type, int ldb,
                               std::int64_t b_stride, const float* beta, char* c_data, int c_type,
                               int ldc, std::int64_t c_stride, int batches, int compute,
                               int /*algorithm*/) {
  if (lda < (a_op == 0 ? m : k) || ldb < (b_op == 0 ? k : n) || ldc < m) return invalid_argument;
  if (a_type != b_type || (c_type != a_type && c_type != f32) || *beta != 0) return unsupported;
  const Matrices a{a_data, a_type, a_op != 0, lda, a_stride};
  const Matrices b{b_data, b_type, b_op != 0, ldb, b_stride};
  const Matrices c{c_data, c_type, false, ldc, c_stride};
  const std::uint32_t kept = compute == tf32_compute ? 0xFFFF'E000 : 0xFFFF'FFFF;
  const Blas blas = *static_cast<Blas*>(handle);
  ++products;
  return queue_on(blas.stream, [=, scale = *alpha](Device& device) {
    if (device.check(blas.workspace, blas.workspace_bytes)) std::memset(blas.workspace, -1, 4096);
    for (int i = 0; i < batches * m * n; ++i) {
      const int batch = i / m / n;
      const int row = i % m;
      const int column = i / m % n;
      float sum = 0;
      for (int j = 0; j < k; ++j) {
        sum += a.read(device, a.at(batch, row, j), kept) *
               b.read(device, b.at(batch, j, column), kept);
      }
      c.write(device, c.at(batch, row, column), scale * sum);
    }
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // namespace stand_in
