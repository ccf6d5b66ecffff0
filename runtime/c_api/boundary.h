#pragma once

#include <cxxabi.h>
#include <kernary/c_api.h>
#include <kernary/cache.h>

#include <cstddef>
#include <span>

// What is behind the C handles, and the checks that every C function makes. A C function that
// is defined in a namespace must repeat KERNARY_API, or GCC hides it.

struct kernary_cache {
  kernary::Cache cache;
};

struct kernary_op {
  kernary::Op op;
};

namespace kernary::c_api {

/// The exception that is being handled.
kernary_error* current_error() noexcept;

/// Runs the body of a C function, and returns what it throws.
template <class Body>
kernary_error* guarded(Body body) {
  try {
    body();
    return nullptr;
  } catch (abi::__forced_unwind&) {
    throw;  // Not an error: it is how glibc ends a thread that has been cancelled.
  } catch (...) {
    return current_error();
  }
}

[[noreturn]] void refuse_null(const char* name);

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return pointer;
}

/// A C array, which may be null if it is empty.
template <class T>
std::span<T> array_of(T* items, std::size_t count, const char* name) {
  return {count == 0 ? items : required(items, name), count};
}

/// The place for a new handle, which is null until there is one.
template <class T>
T*& cleared(T** place, const char* name) {
  return *required(place, name) = nullptr;
}

}  // namespace kernary::c_api
