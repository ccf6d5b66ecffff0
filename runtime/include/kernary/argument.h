#pragma once

#include <kernary/error.h>
#include <kernary/stream.h>
#include <kernary/tensor.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace kernary {

// NOLINTBEGIN(google-explicit-constructor): any value that an op takes converts to an Argument.

/// One argument of a call. It points to tensors, lists and text, which must outlive it.
class Argument {
 public:
  Argument(const TensorView& tensor)
      : Argument(Type::tensor, static_cast<const TensorMeta*>(&tensor),
                 std::bit_cast<std::int64_t>(tensor.data())) {
    writable_ = !tensor.read_only();
  }
  /// A tensor with no memory: enough for everything but running the call.
  Argument(const TensorMeta& meta) : Argument(Type::tensor, &meta, 0) {}
  template <std::integral Integer>
  Argument(Integer value)
      : Argument(std::same_as<Integer, bool> ? Type::boolean : Type::integer, nullptr,
                 static_cast<std::int64_t>(value)) {
    if (value > 0 && value_ < 0) throw Error("an integer argument overflows 64 signed bits");
  }
  template <std::floating_point Real>
  Argument(Real value)
      : Argument(Type::real, nullptr, std::bit_cast<std::int64_t>(static_cast<double>(value))) {}
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, std::int64_t>
  Argument(const Range& list) : Argument(Type::integers, std::data(list), std::ssize(list)) {}
  /// A list of tensors.
  template <std::ranges::contiguous_range Range>
    requires std::derived_from<std::ranges::range_value_t<Range>, TensorView>
  Argument(const Range& list)
      : Argument(Type::tensors, static_cast<const TensorView*>(std::data(list)), std::ssize(list)) {
    static_assert(sizeof(*std::data(list)) <= std::numeric_limits<std::uint16_t>::max());
    item_bytes_ = sizeof(*std::data(list));
  }
  /// A list of tensors in which null is none.
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, const TensorView*>
  Argument(const Range& list)
      : Argument(Type::tensors, static_cast<const void*>(std::data(list)), std::ssize(list)) {}
  Argument(std::string_view text) : Argument(Type::text, text.data(), std::ssize(text)) {}
  Argument(const std::string& text) : Argument(std::string_view(text)) {}
  Argument(const char* text) : Argument(std::string_view(text)) {}
  Argument(DType dtype) : Argument(Type::dtype, nullptr, static_cast<std::int64_t>(dtype)) {}
  Argument(Device device)
      : Argument(Type::device, nullptr,
                 (std::int64_t{device.index} * 256) + static_cast<std::int64_t>(device.type)) {}
  /// The stream to run on, in place of the current one. It may stand anywhere among the arguments.
  Argument(Stream stream) : Argument(Type::stream, nullptr, stream.id()) {
    device_ = stream.device();
  }
  Argument(std::nullopt_t /*none*/) : Argument(Type::none, nullptr, 0) {}

 private:
  friend class Arguments;
  friend Argument arg(std::string_view name, Argument value);

  enum class Type : std::uint8_t {
    tensor,
    out,  ///< A tensor whose name is "out", which then need not be compared.
    boolean,
    integer,
    real,
    stream,
    dtype,
    device,
    none,
    tensors,
    integers,
    text,
  };
  Argument(Type type, const void* object, std::int64_t value)
      : object_(object), value_(value), type_(type) {}

  std::string_view name_;
  const void* object_;
  std::int64_t value_;  ///< A tensor's address, a number's bits, or a length.
  Type type_;
  bool writable_ = true;
  Device device_;                 ///< Of a stream.
  std::uint16_t item_bytes_ = 0;  ///< From one tensor of a list to the next. 0 if it has pointers.
};

// NOLINTEND(google-explicit-constructor)

/// A named argument: `arg("alpha", 2)`.
inline Argument arg(std::string_view name, Argument value) {
  if (name != "out" || value.type_ != Argument::Type::tensor) {
    value.name_ = name;
    return value;
  }
  if (!value.writable_) throw Error("out is read-only: it was made from const or copied memory");
  value.type_ = Argument::Type::out;
  return value;
}

/// A named list: `arg("dim", {0, 1})`.
inline Argument arg(std::string_view name, std::initializer_list<std::int64_t> list) {
  return arg(name, Argument(list));
}

/// The type of `out(tensor)`, by which a call knows to return nothing.
struct Out : Argument {};

/// Has the call write its result to `tensor`, which may be one of its inputs.
inline Out out(const TensorView& tensor) { return {arg("out", tensor)}; }
inline Out out(const TensorMeta& meta) { return {arg("out", meta)}; }
/// For an op with a list of results, or several.
template <std::ranges::contiguous_range Range>
Out out(const Range& tensors) {
  return {arg("out", tensors)};
}

}  // namespace kernary
