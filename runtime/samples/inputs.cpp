#include "runtime/samples/inputs.h"

#include <bit>

#include "cache/guard/notation.h"
#include "runtime/backends/cuda/transfer.h"
#include "runtime/samples/elements.h"
#include "runtime/samples/npy.h"

namespace kernary {

SampleInputs::SampleInputs(const Guard& written, const Guard& resolved, std::uint64_t seed) {
  for (std::size_t i = 0; i < written.arguments.size(); ++i) {
    values_.push_back(
        word(written.arguments[i].value, resolved.arguments[i].value, (seed * max_arguments) + i));
  }
}

std::int64_t SampleInputs::word(const Value& written, const Value& resolved, std::uint64_t seed) {
  if (const auto* number = resolved.as<Number>()) {
    const std::int64_t one = number->kind == Kind::floating ? std::bit_cast<std::int64_t>(1.0) : 1;
    return number->bits.value_or(one);
  }
  if (const auto* list = resolved.as<List>()) {
    std::vector<std::int64_t> items;
    for (const Value& item : *list) {
      const std::size_t i = items.size();
      items.push_back(word(std::get<List>(written)[i], item, seed + ((i + 1) << 32)));
    }
    return std::bit_cast<std::int64_t>(lists_.emplace_back(std::move(items)).data());
  }
  const auto* tensor = resolved.as<TensorPattern>();
  if (tensor == nullptr) return 0;
  const std::string& file = std::get<TensorPattern>(written).file;
  const TensorMeta meta = meta_of(*tensor);
  return std::bit_cast<std::int64_t>(
      (file.empty() ? seeded(meta, seed) : loaded(file, meta)).data());
}

const Tensor& SampleInputs::seeded(const TensorMeta& meta, std::uint64_t seed) {
  const Tensor tensor = allocate_on_host(meta);
  fill_with_seeded_values(tensor, seed);
  return seeded_.emplace_back(cuda::upload(tensor));
}

/// A file that is named twice for one device is one tensor, so `out` can be an input.
const Tensor& SampleInputs::loaded(const std::filesystem::path& file, const TensorMeta& meta) {
  const std::pair key(std::filesystem::canonical(file), to_string(meta.device()));
  if (!files_.contains(key)) {
    const auto stored = std::make_shared<Tensor>(read_npy(file));
    files_.emplace(key, cuda::upload(Tensor(TensorView(stored->data(), meta), stored)));
  }
  return files_.at(key);
}

}  // namespace kernary
