#pragma once

#include <kernary/difference.h>
#include <kernary/export.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace kernary {

/// What kind of thing went wrong. The values are those of the C API, and never change.
enum class ErrorCode : std::uint8_t {
  invalid_argument = 1,  ///< A call, an option or an input file is wrong.
  miss = 2,              ///< No kernel serves the call, and the miss policy forbids waiting.
  compile = 3,           ///< A kernel does not compile, or there is no compiler.
  load = 4,              ///< A kernel or its weights exist, but cannot be loaded.
  bad_data = 5,          ///< A kernel met a value such as an index out of range.
  out_of_memory = 6,
  io = 7,         ///< A file cannot be read or written.
  damaged = 8,    ///< A stored file fails its checks.
  untrusted = 9,  ///< A signature is missing, or is not by a trusted key.
  device = 10,    ///< The GPU or its driver is missing, or has failed.
  interrupted = 11,
  internal = 12,  ///< A fault in Kernary.
};

/// The base of everything that Kernary throws.
class KERNARY_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorCode code = ErrorCode::invalid_argument)
      : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

/// A kernel could not be built: its source is wrong, or the compiler is missing or failed.
class KERNARY_API CompileError : public Error {
 public:
  explicit CompileError(const std::string& message) : Error(message, ErrorCode::compile) {}
};

/// No entry matches a call, and the miss policy forbids waiting for a compiler.
class KERNARY_API MissError : public Error {
 public:
  MissError(const std::string& message, std::string nearest, std::vector<Difference> differences)
      : Error(message, ErrorCode::miss),
        details_(std::make_shared<Details>(Details{std::move(nearest), std::move(differences)})) {}

  /// The guard that came closest, or an empty string if the op has no entries.
  [[nodiscard]] const std::string& nearest() const { return details_->nearest; }
  [[nodiscard]] const std::vector<Difference>& differences() const { return details_->differences; }

 private:
  struct Details {
    std::string nearest;
    std::vector<Difference> differences;
  };
  std::shared_ptr<const Details> details_;  // Shared, so that copying the exception cannot throw.
};

}  // namespace kernary
