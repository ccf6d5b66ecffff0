#include "tests/support/reference.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace kernary::test {
namespace {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] int bytes() const { return (1 + exponent_bits + fraction_bits) / 8; }
  [[nodiscard]] int exponent_of(long double x) const { return std::max(std::ilogb(x), 1 - bias()); }

  [[nodiscard]] long double round(long double x) const {
    if (x == 0 || !std::isfinite(x)) return x;
    const int last_bit = exponent_of(x) - fraction_bits;
    const long double rounded = std::ldexp(std::nearbyint(std::ldexp(x, -last_bit)), last_bit);
    return rounded != 0 && std::ilogb(rounded) > bias() ? x * INFINITY : rounded;
  }

  void store(char* address, long double x) const {
    std::uint64_t bits = 0;
    if (!std::isfinite(x)) {
      bits = ((2ULL * bias() + 1) << fraction_bits) |
             (std::isnan(x) ? 1ULL << (fraction_bits - 1) : 0);
    } else if (x != 0) {
      bits = (static_cast<std::uint64_t>(exponent_of(x) + bias() - 1) << fraction_bits) +
             static_cast<std::uint64_t>(std::ldexp(std::abs(x), fraction_bits - exponent_of(x)));
    }
    if (std::signbit(x)) bits |= 1ULL << (exponent_bits + fraction_bits);
    std::memcpy(address, &bits, bytes());
  }

  [[nodiscard]] long double load(const char* address) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, address, bytes());
    const int exponent = static_cast<int>(bits >> fraction_bits) & (2 * bias() + 1);
    const std::uint64_t fraction = bits & ((1ULL << fraction_bits) - 1);
    long double x = std::ldexp(
        static_cast<long double>(exponent == 0 ? 2 * fraction : fraction + (1ULL << fraction_bits)),
        exponent - bias() - fraction_bits);
    if (exponent == 2 * bias() + 1) x = fraction == 0 ? INFINITY : NAN;
    return bits >> (exponent_bits + fraction_bits) != 0 ? -x : x;
  }
};

FloatFormat format_of(DType dtype) {
  if (dtype == DType::f16) return {5, 10};
  if (dtype == DType::bf16) return {8, 7};
  return dtype == DType::f32 || dtype == DType::c64 ? FloatFormat{8, 23} : FloatFormat{11, 52};
}

bool is_whole(DType dtype) { return !is_float(dtype) && !is_complex(dtype); }

/// The low 64 bits of the nearest integer.
std::uint64_t bits_of(long double x) {
  return static_cast<std::uint64_t>(std::llround(x < 0x1p63L ? x : x - 0x1p64L));
}

long double wrapped(DType dtype, std::uint64_t bits) {
  const auto spare = static_cast<int>(64 - (8 * size_of(dtype)));
  if (to_string(dtype).starts_with('u')) return static_cast<long double>(bits << spare >> spare);
  return static_cast<long double>(static_cast<std::int64_t>(bits << spare) >> spare);
}

char* address_of(const TensorView& tensor, const Index& index) {
  std::int64_t offset = 0;
  for (std::size_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.sizes()[dim] != 1)
      offset += index[index.size() - tensor.rank() + dim] * tensor.strides()[dim];
  }
  return static_cast<char*>(tensor.data()) +
         (offset * static_cast<std::int64_t>(size_of(tensor.dtype())));
}

Exact under_keys(const TensorView& tensor, Exact value) {
  if (tensor.keys() == DispatchKeySet::default_for(tensor.device().type)) return value;
  if (tensor.keys().has("Negative")) value = cast_to(tensor.dtype(), -value);
  return tensor.keys().has("Conjugate") && is_complex(tensor.dtype()) ? std::conj(value) : value;
}

}  // namespace

bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }
bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

long double epsilon_of(DType dtype) {
  return is_whole(dtype) ? 0 : std::ldexp(1.0L, -format_of(dtype).fraction_bits);
}

Exact cast_to(DType dtype, Exact value) {
  if (dtype == DType::boolean) return value != Exact() ? 1 : 0;
  if (is_whole(dtype)) return wrapped(dtype, bits_of(value.real()));
  const FloatFormat format = format_of(dtype);
  // PyTorch reaches the 16-bit floats through f32.
  const long double real =
      format.bytes() == 2 ? format_of(DType::f32).round(value.real()) : value.real();
  return {format.round(real), is_complex(dtype) ? format.round(value.imag()) : 0};
}

std::vector<Index> all_indices(Ints sizes) {
  std::vector<Index> indices = {{}};
  for (const std::int64_t size : sizes) {
    std::vector<Index> longer;
    for (const Index& start : indices) {
      for (std::int64_t i = 0; i < size; ++i) longer.emplace_back(start).push_back(i);
    }
    indices = std::move(longer);
  }
  return indices;
}

Exact element(const TensorView& tensor, const Index& index) {
  const DType dtype = tensor.dtype();
  const char* address = address_of(tensor, index);
  if (is_whole(dtype)) {
    std::uint64_t value = 0;
    std::memcpy(&value, address, size_of(dtype));
    return under_keys(tensor, wrapped(dtype, value));
  }
  const FloatFormat format = format_of(dtype);
  return under_keys(tensor, {format.load(address),
                             is_complex(dtype) ? format.load(address + format.bytes()) : 0});
}

void set_element(const TensorView& tensor, const Index& index, Exact value) {
  const DType dtype = tensor.dtype();
  char* address = address_of(tensor, index);
  value = under_keys(tensor, cast_to(dtype, value));
  if (is_whole(dtype)) {
    const std::uint64_t whole = bits_of(value.real());
    std::memcpy(address, &whole, size_of(dtype));
    return;
  }
  const FloatFormat format = format_of(dtype);
  format.store(address, value.real());
  if (is_complex(dtype)) format.store(address + format.bytes(), value.imag());
}

std::vector<double> values_of(const TensorView& tensor) {
  std::vector<double> values;
  for (const Index& index : all_indices(tensor.sizes())) {
    values.push_back(static_cast<double>(element(tensor, index).real()));
  }
  return values;
}

Tensor make_tensor(const TensorMeta& meta, std::size_t misalignment) {
  std::int64_t before = 0;
  std::int64_t after = 1;
  for (std::size_t dim = 0; dim < meta.rank() && meta.numel() != 0; ++dim) {
    const std::int64_t reach = (meta.sizes()[dim] - 1) * meta.strides()[dim];
    (reach < 0 ? before : after) += std::abs(reach);
  }
  const std::size_t bytes = size_of(meta.dtype());
  auto memory =
      std::make_shared<std::vector<char>>(misalignment + ((before + after) * bytes), 0x55);
  return {TensorView(memory->data() + misalignment + (before * bytes), meta), memory};
}

Tensor make_tensor(DType dtype, const std::vector<double>& values, Device device) {
  Tensor tensor = make_tensor(TensorMeta(dtype, {std::ssize(values)}, {.device = device}));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) set_element(tensor, {i}, values[i]);
  return tensor;
}

}  // namespace kernary::test
