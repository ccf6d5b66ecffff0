// The kernel of a general op, and what only its CUDA bodies have.
//
// Wanted by: each_point view ValueOf atomic_add
#pragma once

#include "../common/view.h"
#include "operands.h"

namespace kernary::detail {

/// A load of what stays the same may be issued before an earlier store.
template <int size, bool is_unchanging>
Bytes<size> load_bits(const char* address) {
  const auto* bits = reinterpret_cast<const Bytes<size>*>(address);
  if constexpr (is_unchanging) {
    return machine::load_unchanging(bits);
  } else {
    return *bits;
  }
}

template <class E, bool is_unchanging>
auto read_element(const char* address) {
  return Tensor<E, Step::dense>::decode(load_bits<E::bytes, is_unchanging>(address));
}

template <class E, class Value>
void write_element(char* address, Value value) {
  *reinterpret_cast<Bytes<E::bytes>*>(address) = Tensor<E, Step::dense>::encode(value);
}

template <class E, bool is_unchanging>
void copy_bits(char* to, const char* from) {
  *reinterpret_cast<Bytes<E::bytes>*>(to) = load_bits<E::bytes, is_unchanging>(from);
}

template <class E, Access access>
struct LanesReference {
  char* address;
  i64 left;

  template <Access other_access>
    requires(access == Access::write && other_access != access)
  void operator=(LanesReference<E, other_access> other) const {
    constexpr bool is_unchanging = other_access == Access::read_unchanging;
    const u64 addresses = reinterpret_cast<u64>(address) | reinterpret_cast<u64>(other.address);
    if (left * E::bytes >= 16 && addresses % 16 == 0) {
      machine::store_whole(reinterpret_cast<Bytes<16>*>(address),
                           load_bits<16, is_unchanging>(other.address));
      return;
    }
#pragma unroll 1
    for (i64 at = 0; at < min(left * E::bytes, i64{16}); at += E::bytes)
      copy_bits<E, is_unchanging>(address + at, other.address + at);
  }
};

template <int rank, int points_per_thread, class Run>
void each_point(i64 points, const i64* divisors, Run run) {
  const i64 first = i64{blockIdx.x} * (points_per_thread * block_threads) + threadIdx.x;
  const auto visit = [&](i64 point) { run(Position<i64, rank>(point, divisors).index); };
  if (first + (points_per_thread - 1) * block_threads < points) {
    // With no test between them, the points' loads are in flight together.
#pragma unroll
    for (int i = 0; i < points_per_thread; ++i) visit(first + i * block_threads);
    return;
  }
#pragma unroll 1
  for (i64 point = first; point < points; point += block_threads) visit(point);
}

/// Guards the elements in a tensor's last word, if that word is not whole. Each program has its
/// own.
static __device__ u32 last_word_lock = 0;

template <class T>
void add_in_memory(char* address, const char* tensor_end, T value) {
  if constexpr (is_complex<T>) {
    add_in_memory(address, tensor_end, value.re);
    add_in_memory(address + sizeof value.re, tensor_end, value.im);
  } else if constexpr (sizeof(T) >= 4) {
    using Native = If<is_integer<T> && sizeof(T) == 8, unsigned long long, T>;
    atomicAdd(reinterpret_cast<Native*>(address), static_cast<Native>(value));
  } else {
    const auto sum_with = [&](Bytes<sizeof(T)> bits) {
      using Own = Tensor<Element<T, T>, Step::dense>;
      return Own::encode(Own::decode(bits) + cast<Wide<T>>(value));
    };
    // No instruction is that narrow, so the word around the element is exchanged. An allocation
    // starts with a whole word, but may not end with one.
    const int offset = reinterpret_cast<u64>(address) % 4;
    if (address - offset + 4 > tensor_end) {
      while (atomicCAS(&last_word_lock, 0, 1) != 0) {
      }
      __threadfence();
      auto* element = reinterpret_cast<volatile Bytes<sizeof(T)>*>(address);
      *element = sum_with(*element);
      __threadfence();
      atomicCAS(&last_word_lock, 1, 0);
      return;
    }
    auto* word = reinterpret_cast<u32*>(address - offset);
    constexpr u32 mask = (1U << (8 * sizeof(T))) - 1;
    for (u32 seen = 0, expected = 1; seen != expected;) {
      expected = seen;
      const u32 sum = sum_with(expected >> (8 * offset) & mask);
      seen = atomicCAS(word, expected, (expected & ~(mask << (8 * offset))) | sum << (8 * offset));
    }
  }
}

}  // namespace kernary::detail

namespace kernary {

/// Adds to an element of an output that other threads add to as well.
template <class Stored, bool negative, bool conjugate, class Value>
void atomic_add(
    detail::Reference<detail::Element<Stored, Stored, negative, conjugate>, detail::Access::write>
        element,
    Value value) {
  char bytes[sizeof(Stored)];
  detail::Element<Stored, Stored, negative, conjugate>::write(bytes, value);
  detail::add_in_memory(element.address, element.tensor_end, detail::load<Stored>(bytes));
}

}  // namespace kernary
