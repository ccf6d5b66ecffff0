#include "tools/cli/elements.h"

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <random>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "cache/types/packed_meta.h"
#include "compiler/plan/promotion.h"
#include "runtime/backends/cpu/memory.h"

namespace kernary::cli {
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

/// The value must be 0, or a normal number that every float dtype holds exactly.
void store_float(char* address, DType dtype, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (dtype == DType::f64) return store<double>(address, value);
  if (dtype == DType::f32) return store(address, value);
  if (dtype == DType::bf16 || value == 0) return store<std::uint16_t>(address, bits >> 16);
  const std::uint32_t magnitude = ((bits & 0x7FFF'FFFF) - ((127 - 15) << 23)) >> 13;
  store<std::uint16_t>(address, ((bits >> 16) & 0x8000) | magnitude);
}

float from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float magnitude =
      std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::string text_of(const char* address, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return *address != 0 ? "true" : "false";
    case DType::u8:
      return std::to_string(load<std::uint8_t>(address));
    case DType::i8:
      return std::to_string(load<std::int8_t>(address));
    case DType::i16:
      return std::to_string(load<std::int16_t>(address));
    case DType::i32:
      return std::to_string(load<std::int32_t>(address));
    case DType::i64:
      return std::to_string(load<std::int64_t>(address));
    case DType::f16:
      return fmt::format("{:g}", from_half(load<std::uint16_t>(address)));
    case DType::bf16:
      return fmt::format("{:g}",
                         std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(address)} << 16));
    case DType::f32:
      return fmt::format("{:g}", load<float>(address));
    case DType::f64:
      return fmt::format("{:g}", load<double>(address));
    default:
      const std::string imaginary = text_of(address + (size_of(dtype) / 2), real_part(dtype));
      return text_of(address, real_part(dtype)) + (imaginary[0] == '-' ? "" : "+") + imaginary +
             "j";
  }
}

}  // namespace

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
    fail("{} is larger than this machine's memory", to_string(meta));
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

}  // namespace kernary::cli
