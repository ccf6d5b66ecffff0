#include "runtime/dispatch/arguments.h"

#include <algorithm>

#include "cache/base/text.h"

namespace kernary {
namespace {

/// Stands in a key for none in a list. No tensor's metadata starts with it.
constexpr std::int64_t no_tensor = -1;

std::span<const std::int64_t> words_of(const TensorView* tensor) {
  return tensor != nullptr ? PackedMeta::words(*tensor) : std::span(&no_tensor, 1);
}

void append_bytes(Arguments::Key& key, std::string_view bytes) {
  if (bytes.empty()) return;
  const std::size_t start = key.size();
  key.resize(start + ((bytes.size() + 7) / 8));
  std::memcpy(&key[start], bytes.data(), bytes.size());
}

/// Whether the guard takes any number of its kind for the argument given at this position.
bool is_free(std::size_t position, const Binding& call, const Guard& guard) {
  for (std::size_t i = 0; i < call.origins.size(); ++i) {
    if (call.origins[i] != position) continue;
    const auto* number = guard[call.guard.arguments[i].name].as<Number>();
    return number != nullptr && !number->bits;
  }
  return false;
}

}  // namespace

Value Arguments::value_of(const Argument& item) {
  switch (item.type_) {
    case Type::tensor:
    case Type::out:
      return pattern_of(*static_cast<const TensorMeta*>(item.object_));
    case Type::boolean:
      return Number{Kind::boolean, item.value_};
    case Type::integer:
      return Number{Kind::integer, item.value_};
    case Type::real:
      return Number{Kind::floating, item.value_};
    case Type::dtype:
      return static_cast<DType>(item.value_);
    case Type::device:
      return Device{static_cast<DeviceType>(item.value_ % 256),
                    static_cast<std::int16_t>(item.value_ / 256)};
    case Type::integers: {
      List list;
      for (const std::int64_t value :
           std::span(static_cast<const std::int64_t*>(item.object_), item.value_)) {
        list.emplace_back(Number::of(value));
      }
      return list;
    }
    case Type::tensors: {
      List list(item.value_);
      for (std::size_t i = 0; i < list.size(); ++i) {
        if (const TensorView* tensor = tensor_in(item, i)) list[i] = pattern_of(*tensor);
      }
      return list;
    }
    case Type::text:
      return std::string(content(item));
    case Type::stream:
    case Type::none:
      break;
  }
  return None{};
}

Guard Arguments::to_guard(std::string_view op) const {
  if (items_.size() > max_arguments) fail("{}: a call can have {} arguments", op, max_arguments);
  Guard guard{std::string(op), {}, {}};
  guard.arguments.reserve(items_.size());
  for (const Argument& item : items_) {
    if (item.type_ == Type::stream) continue;
    const std::string_view name = item.type_ == Type::out ? out_name : item.name_;
    if (name.empty() && !guard.arguments.empty() && !guard.arguments.back().positional) {
      fail("{}: a positional argument cannot follow a named one, or out(...)", op);
    }
    guard.arguments.push_back({std::string(name), value_of(item), name.empty()});
  }
  return guard;
}

std::optional<std::size_t> Arguments::place_stream(Binding& call, Device device) const {
  std::optional<std::size_t> place;
  for (std::size_t position = 0; position < items_.size(); ++position) {
    const Argument& item = items_[position];
    if (item.type_ != Type::stream) continue;
    if (place) fail("{}: a call can name only one stream", call.guard.op);
    if (item.device_ != device) {
      fail("{}: the call is on {}, but its stream is of {}; pass a stream of the tensors' device",
           call.guard.op, to_string(device), to_string(item.device_));
    }
    place = position;
    for (std::optional<std::size_t>& origin : call.origins) {
      if (origin >= position) ++*origin;
    }
  }
  return place;
}

std::uint64_t Arguments::pinned_numbers(const Binding& call, const Guard& guard) const {
  std::uint64_t pinned = 0;
  for (std::size_t position = 0; position < items_.size(); ++position) {
    if (is_number(items_[position]) && !is_free(position, call, guard)) pinned |= 1ULL << position;
  }
  return pinned;
}

Arguments::Key Arguments::key(std::uint64_t pinned) const {
  Key key;
  key.reserve(8 * items_.size() + 1);
  key.push_back(std::ssize(items_));
  for (std::size_t position = 0; position < items_.size(); ++position) {
    const Argument& item = items_[position];
    key.push_back(tag(item));
    append_bytes(key, item.name_);
    if (is_tensor(item)) {
      const std::span<const std::int64_t> words = tensor_words(item);
      key.insert(key.end(), words.begin(), words.end());
      continue;
    }
    const std::int64_t mask = is_run_time_value(item) && ((pinned >> position) & 1) == 0 ? 0 : -1;
    key.insert(key.end(), {mask, item.value_ & mask});
    if (item.type_ == Type::stream) key.push_back(device_word(item));
    if (item.type_ >= Type::integers) append_bytes(key, content(item));
    for (std::int64_t i = 0; item.type_ == Type::tensors && i < item.value_; ++i) {
      std::ranges::copy(words_of(tensor_in(item, i)), std::back_inserter(key));
    }
  }
  return key;
}

const std::int64_t* Arguments::take_tensors(const std::int64_t* key, const Argument& list) {
  for (std::int64_t i = 0; i < list.value_; ++i) {
    for (const std::int64_t word : words_of(tensor_in(list, i))) {
      if (word != *key++) return nullptr;
    }
  }
  return key;
}

std::uint64_t Arguments::fold_tensors(const Argument& list) {
  std::uint64_t folded = 0;
  for (std::int64_t i = 0; i < list.value_; ++i)
    folded = fold(folded, words_of(tensor_in(list, i)));
  return folded;
}

bool Arguments::is_read_only(std::size_t position) const {
  const Argument& item = items_[position];
  for (std::int64_t i = 0; item.type_ == Type::tensors && i < item.value_; ++i) {
    const TensorView* tensor = tensor_in(item, i);
    if (tensor != nullptr && tensor->read_only()) return true;
  }
  return !item.writable_;
}

std::vector<Arguments::Part> Arguments::split_by_device() const {
  const auto first = std::ranges::find(items_, Type::tensors, &Argument::type_);
  if (first == items_.end()) return {};
  std::vector<Device> devices;
  std::vector<Part> parts;
  for (std::int64_t i = 0; i < first->value_; ++i) {
    const TensorView* tensor = tensor_in(*first, i);
    if (tensor == nullptr) return {};
    const std::size_t part = std::ranges::find(devices, tensor->device()) - devices.begin();
    if (part == devices.size()) devices.push_back(tensor->device());
    parts.resize(devices.size());
    parts[part].items.push_back(i);
  }
  if (parts.size() < 2) return {};
  for (Part& part : parts) {
    part.arguments.assign(items_.begin(), items_.end());
    for (Argument& argument : part.arguments) {
      if (argument.type_ != Type::tensors || argument.value_ == 0) continue;
      if (argument.value_ != first->value_) return {};  // The planner says what is wrong.
      auto& list = part.lists.emplace_back();
      for (const std::size_t item : part.items) list.push_back(tensor_in(argument, item));
      argument = arg(argument.name_, list);
    }
  }
  return parts;
}

}  // namespace kernary
