#include "runtime/arguments.h"

#include "cache/text.h"

namespace kernary {
namespace {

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
    case Type::text:
      return std::string(content(item));
    case Type::stream:
    case Type::none:
      break;
  }
  return None{};
}

Guard Arguments::to_guard(std::string_view op) const {
  if (items_.size() > max_operands) fail("{}: a call can have {} arguments", op, max_operands);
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
  }
  return key;
}

}  // namespace kernary
