#include "cache/guard/guard_key.h"

#include "cache/base/hash.h"

namespace kernary {
namespace {

/// Calls `visit(bit, size)` for each size that a mask has a bit for.
template <class Visit>
void for_each_size(const Guard& guard, Visit visit) {
  int position = 0;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) {
      if (position < 63) visit(std::int64_t{1} << position++, size);
    }
  });
}

}  // namespace

// Other arguments are left out, so that a built-in can gain a parameter and keep its old entries.
std::int64_t signature_of(const Guard& guard) {
  Hasher hasher;
  hasher.add(guard.op);
  for_each_tensor(guard, [&](const std::string& name, const TensorPattern& tensor) {
    hasher.add(name).add(to_string(tensor.dtype)).add(to_string(Device{tensor.device_type, 0}));
    hasher.add(std::ssize(tensor.sizes));
  });
  return hasher.checksum();
}

std::int64_t bucket_of(const Guard& guard, std::int64_t mask) {
  Hasher hasher;
  for_each_size(guard, [&](std::int64_t bit, const Product& size) {
    if ((mask & bit) != 0) hasher.add(size.factor());
  });
  return hasher.checksum();
}

std::int64_t layout_of(const Guard& guard) {
  if (has_symbols(guard)) return 0;
  Hasher hasher;
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    for (const Product& size : tensor.sizes) hasher.add(size.factor());
    for (const Product& stride : tensor.strides) hasher.add(stride.factor());
  });
  return hasher.checksum();
}

std::int64_t mask_of(const Guard& guard) {
  std::int64_t mask = 0;
  for_each_size(guard, [&](std::int64_t bit, const Product& size) {
    if (size.is_number()) mask |= bit;
  });
  return mask;
}

GuardKey key_of(const Guard& guard) {
  const std::int64_t mask = mask_of(guard);
  return {signature_of(guard), mask, bucket_of(guard, mask), layout_of(guard)};
}

}  // namespace kernary
