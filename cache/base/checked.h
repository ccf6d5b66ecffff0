#pragma once

#include <kernary/error.h>

#include <cstdint>

namespace kernary {

[[noreturn]] inline void throw_size_overflow() {
  throw Error("the sizes or strides overflow 64 bits");
}

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw_size_overflow();
  return sum;
}

inline std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw_size_overflow();
  return product;
}

inline std::int64_t checked_abs(std::int64_t a) { return a < 0 ? checked_multiply(a, -1) : a; }

}  // namespace kernary
