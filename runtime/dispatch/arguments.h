#pragma once

#include <kernary/argument.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cache/base/limits.h"
#include "cache/guard/schema.h"
#include "cache/types/packed_meta.h"

namespace kernary {

/// The most arguments in one call. A list counts as one.
inline constexpr std::size_t max_arguments = limits::arguments.most;

/// The values of a call whose metadata is known already, read as those of `Arguments` are. A list
/// is the address of an array of addresses.
struct Words : std::span<const std::int64_t> {
  [[nodiscard]] std::int64_t address(std::size_t position, std::size_t item) const {
    return std::bit_cast<const std::int64_t*>((*this)[position])[item];
  }
  static bool is_read_only(std::size_t /*position*/) { return false; }
};

/// The arguments of a call as the caller gave them: not yet named, ordered or completed.
class Arguments {
 public:
  /// What a later call's arguments must be for it to run the same way. Excludes addresses, and
  /// those numbers that the guard leaves free.
  using Key = std::vector<std::int64_t>;

  explicit Arguments(std::span<const Argument> items) : items_(items) {}

  /// Leaves out a stream. Throws if there are more than `max_arguments`.
  [[nodiscard]] Guard to_guard(std::string_view op) const;

  /// Where a stream is given, if one is. Makes the call's origins count it among the positions.
  /// Throws if it is not of the call's device.
  std::optional<std::size_t> place_stream(Binding& call, Device device) const;

  /// A bit for each position that holds a number which the matched guard does not leave free.
  [[nodiscard]] std::uint64_t pinned_numbers(const Binding& call, const Guard& guard) const;
  [[nodiscard]] Key key(std::uint64_t pinned) const;
  /// Equal for any two calls that one key accepts.
  [[nodiscard]] std::uint64_t hash(std::uint64_t seed, std::uint64_t pinned) const;
  /// Compares the whole key.
  [[nodiscard]] bool fit(const Key& key) const;

  [[nodiscard]] std::size_t size() const { return items_.size(); }
  /// A tensor's address, or a number's bits.
  std::int64_t operator[](std::size_t position) const { return items_[position].value_; }
  /// The address of a tensor in a list.
  [[nodiscard]] std::int64_t address(std::size_t position, std::size_t item) const {
    return std::bit_cast<std::int64_t>(tensor_in(items_[position], item)->data());
  }
  /// Whether a tensor, or any of a list, was made from const memory.
  [[nodiscard]] bool is_read_only(std::size_t position) const;

  /// The calls that do the same between them, each with the items that the first list has on one
  /// device. Empty if there is just one device.
  struct Part {
    std::vector<std::size_t> items;
    std::vector<std::vector<const TensorView*>> lists;
    std::vector<Argument> arguments;
  };
  [[nodiscard]] std::vector<Part> split_by_device() const;

 private:
  using Type = Argument::Type;

  static bool is_tensor(const Argument& item) { return item.type_ <= Type::out; }
  /// Whether its value may change between calls that one key accepts.
  static bool is_run_time_value(const Argument& item) {
    return is_number(item) || item.type_ == Type::stream;
  }
  static bool is_number(const Argument& item) {
    return item.type_ >= Type::boolean && item.type_ <= Type::real;
  }
  static std::int64_t tag(const Argument& item) {
    return (std::ssize(item.name_) * 256) + static_cast<std::int64_t>(item.type_);
  }
  static std::span<const std::int64_t> tensor_words(const Argument& item) {
    return PackedMeta::words(*static_cast<const TensorMeta*>(item.object_));
  }
  /// Null for none.
  static const TensorView* tensor_in(const Argument& list, std::size_t item) {
    if (list.item_bytes_ == 0) return static_cast<const TensorView* const*>(list.object_)[item];
    return reinterpret_cast<const TensorView*>(static_cast<const char*>(list.object_) +
                                               (item * list.item_bytes_));
  }
  /// Compares a list's tensors with the key. Returns what follows them, or null if they differ.
  static const std::int64_t* take_tensors(const std::int64_t* key, const Argument& list);
  static std::uint64_t fold_tensors(const Argument& list);
  static std::uint64_t fold(std::uint64_t folded, std::span<const std::int64_t> words) {
    for (const std::int64_t word : words) {
      folded = std::rotl(folded, 13) + static_cast<std::uint64_t>(word);
    }
    return folded;
  }
  /// The content of a list of integers, or of a text.
  static std::string_view content(const Argument& item) {
    const std::size_t unit = item.type_ == Type::integers ? sizeof(std::int64_t) : 1;
    return {static_cast<const char*>(item.object_), static_cast<std::size_t>(item.value_) * unit};
  }
  static std::int64_t device_word(const Argument& item) { return Argument(item.device_).value_; }
  static Value value_of(const Argument& item);

  /// Compares bytes with the key, which pads them to whole words, and moves past them.
  static bool take_bytes(const std::int64_t*& key, std::string_view bytes) {
    const auto* stored = reinterpret_cast<const char*>(key);
    key += (bytes.size() + 7) / 8;
    for (const char byte : bytes) {
      if (byte != *stored++) return false;
    }
    return true;
  }

  std::span<const Argument> items_;
};

// Each length is compared before what it measures, so a key is never read past its end.
[[gnu::always_inline]] inline bool Arguments::fit(const Key& key) const {
  const std::int64_t* next = key.data();
  if (*next++ != std::ssize(items_)) return false;
  for (const Argument& item : items_) {
    if (*next++ != tag(item)) return false;
    if (!take_bytes(next, item.name_)) return false;
    if (is_tensor(item)) {
      const std::span<const std::int64_t> words = tensor_words(item);
      for (std::size_t i = 0; i < words.size(); i += 2) {
        if (((words[i] ^ next[i]) | (words[i + 1] ^ next[i + 1])) != 0) return false;
      }
      next += words.size();
      continue;
    }
    if ((item.value_ & next[0]) != next[1]) return false;
    next += 2;
    if (item.type_ == Type::stream && *next++ != device_word(item)) return false;
    if (item.type_ == Type::tensors) {
      next = take_tensors(next, item);
      if (next == nullptr) return false;
    }
    if (item.type_ >= Type::integers && !take_bytes(next, content(item))) return false;
  }
  return true;
}

inline std::uint64_t Arguments::hash(std::uint64_t seed, std::uint64_t pinned) const {
  constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
  std::uint64_t hash = seed;
  for (const Argument& item : items_) {
    // Cheap steps within an argument, and one multiplication for each.
    auto folded = static_cast<std::uint64_t>(tag(item));
    if (is_tensor(item)) {
      folded = fold(folded, tensor_words(item));
    } else if (item.type_ == Type::tensors) {
      folded += fold_tensors(item);
    } else if (item.type_ >= Type::integers) {
      folded += std::hash<std::string_view>()(content(item));
    } else if ((pinned & 1) != 0 || !is_run_time_value(item)) {
      folded += static_cast<std::uint64_t>(item.value_);
    }
    pinned >>= 1;
    hash = (std::rotl(hash, 32) ^ folded) * golden_ratio;
  }
  return (hash ^ (hash >> 32)) * golden_ratio;
}

}  // namespace kernary
