#pragma once

#include <kernary/difference.h>
#include <kernary/export.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace kernary {

/// The base of everything that Kernary throws.
class KERNARY_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A kernel could not be built: its source is wrong, or the compiler is missing or failed.
class KERNARY_API CompileError : public Error {
 public:
  using Error::Error;
};

/// No entry matches a call, and the miss policy forbids waiting for a compiler.
class KERNARY_API MissError : public Error {
 public:
  MissError(const std::string& message, std::string nearest, std::vector<Difference> differences)
      : Error(message),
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
