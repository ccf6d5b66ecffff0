#include <memory>
#include <new>
#include <string>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "runtime/c_api/boundary.h"

struct kernary_error {
  kernary::ErrorCode code;
  std::string message;
};

namespace kernary::c_api {
namespace {

/// Needs no allocation, since its message fits inside the string.
kernary_error* out_of_memory_error() {
  static Immortal<kernary_error> error({ErrorCode::out_of_memory, "out of memory"});
  return &error.value;
}

kernary_error describe_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return {ErrorCode::internal, without_secrets(error.what())};
  } catch (...) {
    return {ErrorCode::internal, "a callback threw an exception"};
  }
}

}  // namespace

kernary_error* current_error() noexcept {
  try {
    return std::make_unique<kernary_error>(describe_exception()).release();
  } catch (...) {
    return out_of_memory_error();
  }
}

void refuse_null(const char* name) { fail("{} is NULL", name); }

}  // namespace kernary::c_api

kernary_code kernary_error_code(const kernary_error* error) {
  return error != nullptr ? static_cast<kernary_code>(error->code) : KERNARY_OK;
}

const char* kernary_error_message(const kernary_error* error) {
  return error != nullptr ? error->message.c_str() : "";
}

void kernary_error_free(kernary_error* error) {
  if (error != kernary::c_api::out_of_memory_error()) delete error;
}
