#pragma once

#include <kernary/tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cache/guard/guard.h"
#include "runtime/dispatch/arguments.h"

namespace kernary {

/// The memory and the numbers of a call that is written in the notation. A tensor is read from its
/// file, or else is filled with seeded values.
class SampleInputs {
 public:
  /// `written` is the call as parsed, and `resolved` has its files' metadata filled in.
  SampleInputs(const Guard& written, const Guard& resolved, std::uint64_t seed);

  [[nodiscard]] Words values() const { return {values_}; }

 private:
  std::int64_t word(const Value& written, const Value& resolved, std::uint64_t seed);
  const Tensor& seeded(const TensorMeta& meta, std::uint64_t seed);
  const Tensor& loaded(const std::filesystem::path& file, const TensorMeta& meta);

  std::vector<Tensor> seeded_;
  std::map<std::pair<std::filesystem::path, std::string>, Tensor> files_;
  std::vector<std::vector<std::int64_t>> lists_;
  std::vector<std::int64_t> values_;
};

}  // namespace kernary
