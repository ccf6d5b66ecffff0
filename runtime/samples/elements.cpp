#include "runtime/samples/elements.h"

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <random>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "cache/types/packed_meta.h"
#include "compiler/plan/promotion.h"
#include "runtime/backends/cpu/memory.h"

namespace kernary {
namespace {

template <class T>
T load(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(char* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

#ifdef __aarch64__
using Half = __fp16;  // GCC 12 has no _Float16 there.
#else
using Half = _Float16;
#endif

float from_half_bits(unsigned bits) {
  return std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
}
unsigned half_bits(float value) { return std::bit_cast<std::uint16_t>(static_cast<Half>(value)); }

// bf16 is the top half of an f32, and f8e5m2 of an f16. f8e4m3 has one exponent bit fewer, so its
// bits in an f16 stand for a number 256 times smaller.
constexpr float e4m3_scale = 256;

/// Drops the bits that do not fit. The value must be within the dtype's range.
void store_float(char* address, DType dtype, float value) {
  switch (dtype) {
    case DType::f64:
      return store<double>(address, value);
    case DType::f16:
      return store(address, static_cast<Half>(value));
    case DType::bf16:
      return store<std::uint16_t>(address, std::bit_cast<std::uint32_t>(value) >> 16);
    case DType::f8e5m2:
      return store<std::uint8_t>(address, half_bits(value) >> 8);
    case DType::f8e4m3:
      return store<std::uint8_t>(
          address, (half_bits(std::abs(value) / e4m3_scale) >> 7) | (value < 0 ? 0x80U : 0U));
    default:
      return store(address, value);
  }
}

std::string integer_text(const char* address, DType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  if (!info(dtype).is_signed) return std::to_string(bits);
  const std::size_t spare = 64 - (8 * size_of(dtype));
  return std::to_string(static_cast<std::int64_t>(bits << spare) >> spare);
}

std::string text_of(const char* address, DType dtype) {
  if (dtype == DType::boolean) return *address != 0 ? "true" : "false";
  if (kind_of(dtype) == Kind::integer) return integer_text(address, dtype);
  if (kind_of(dtype) == Kind::floating) return fmt::format("{:g}", load_float(address, dtype));
  const std::string imaginary = text_of(address + (size_of(dtype) / 2), real_part(dtype));
  return text_of(address, real_part(dtype)) + (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
}

}  // namespace

double load_float(const char* address, DType dtype) {
  const unsigned byte = load<std::uint8_t>(address);
  switch (dtype) {
    case DType::f64:
      return load<double>(address);
    case DType::f16:
      return from_half_bits(load<std::uint16_t>(address));
    case DType::bf16:
      return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16);
    case DType::f8e5m2:
      return from_half_bits(byte << 8);
    case DType::f8e4m3:
      if ((byte & 0x7FU) == 0x7F) return NAN;
      return from_half_bits(((byte & 0x80U) << 8) | ((byte & 0x7FU) << 7)) * e4m3_scale;
    default:
      return load<float>(address);
  }
}

void for_each_element(const TensorView& tensor, const std::function<void(char*)>& visit,
                      std::int64_t limit) {
  const auto bytes = static_cast<std::int64_t>(size_of(tensor.dtype()));
  std::vector<std::int64_t> index(tensor.rank());
  std::int64_t offset = 0;
  for (std::int64_t left = std::min(tensor.numel(), limit); left > 0; --left) {
    visit(static_cast<char*>(tensor.data()) + (offset * bytes));
    for (std::size_t dim = index.size(); dim-- > 0;) {
      if (++index[dim] < tensor.sizes()[dim]) {
        offset += tensor.strides()[dim];
        break;
      }
      offset -= (std::exchange(index[dim], 0) - 1) * tensor.strides()[dim];
    }
  }
}

Tensor allocate_on_host(const TensorMeta& meta) {
  if (meta.device().type == DeviceType::meta) return {{static_cast<void*>(nullptr), meta}, nullptr};
  const Extent extent = extent_of(meta);
  const std::int64_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  if (meta.numel() > installed / static_cast<std::int64_t>(size_of(meta.dtype()))) {
    fail(ErrorCode::out_of_memory, "{} is larger than this machine's memory", to_string(meta));
  }
  std::shared_ptr<void> memory = cpu::allocate(extent.end - extent.begin);
  const TensorView view(static_cast<char*>(memory.get()) - extent.begin, meta);
  return {view, std::move(memory)};
}

void fill_with_seeded_values(const TensorView& tensor, std::uint64_t seed) {
  if (tensor.data() == nullptr) return;
  std::mt19937_64 random(seed);
  const DType dtype = tensor.dtype();
  const DType part = real_part(dtype);
  for_each_element(tensor, [&](char* address) {
    if (kind_of(dtype) <= Kind::integer) {
      const std::uint64_t value = dtype == DType::boolean ? random() % 2 : 1 + (random() % 100);
      std::memcpy(address, &value, size_of(dtype));
      return;
    }
    for (std::size_t offset = 0; offset < size_of(dtype); offset += size_of(part)) {
      store_float(address + offset, part, (static_cast<float>(random() % 257) - 128) / 64);
    }
  });
}

std::string first_values(const TensorView& tensor, std::int64_t count) {
  std::vector<std::string> values;
  for_each_element(
      tensor, [&](const char* address) { values.push_back(text_of(address, tensor.dtype())); },
      count);
  if (tensor.numel() > count) values.emplace_back("...");
  return fmt::format("[{}]", fmt::join(values, ", "));
}

}  // namespace kernary
