#pragma once

#include <kernary/argument.h>
#include <kernary/c_api.h>

#include <array>
#include <cstddef>
#include <forward_list>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include "cache/base/limits.h"
#include "cache/types/packed_meta.h"
#include "runtime/api/dlpack_types.h"
#include "runtime/c_api/boundary.h"
#include "runtime/dispatch/arguments.h"

namespace kernary::c_api {

/// A C call's arguments, as C++ takes them.
///
/// Checking a tensor's sizes would cost as much as the rest of a hit, so the constructor does not.
/// A call that its thread remembers equals one that has passed. For any other, call `validate`.
class ConvertedArguments {
 public:
  ConvertedArguments(const kernary_argument* arguments, std::size_t count)  // NOLINT(*-member-init)
      : given_(checked(arguments, count)) {
    for (std::size_t i = 0; i < count; ++i) {
      const kernary_argument& given = arguments[i];
      void* place = &arguments_[i];
      if (given.type != KERNARY_ARGUMENT_TENSOR || !has_shape(given.value.tensor)) [[unlikely]] {
        new (place) Argument(convert(given));
      } else if (given.name == nullptr) {
        new (place) Argument(view_of(given, &views_[i]));
      } else {
        new (place) Argument(arg(name_of(given), view_of(given, &views_[i])));
      }
    }
  }

  [[nodiscard]] std::span<const Argument> all() const {
    return {std::launder(reinterpret_cast<const Argument*>(arguments_.data())), given_.size()};
  }
  void validate() const;

 private:
  template <class T>
  struct alignas(T) Storage {
    std::array<std::byte, sizeof(T)> bytes;
  };
  struct TensorList {
    std::vector<TensorView> views;
    std::vector<const TensorView*> items;
  };

  static std::span<const kernary_argument> checked(const kernary_argument* arguments,
                                                   std::size_t count) {
    limits::arguments.check(count);
    return array_of(arguments, count, "arguments");
  }

  static bool has_shape(const DLTensor* tensor) {
    return tensor != nullptr && static_cast<std::size_t>(tensor->ndim) <= max_rank &&
           (tensor->shape != nullptr || tensor->ndim == 0);
  }

  /// The usual name is spared a call to `strlen`.
  static std::string_view name_of(const kernary_argument& given) {
    const char* name = given.name;
    const bool is_out = name[0] == 'o' && name[1] == 'u' && name[2] == 't' && name[3] == '\0';
    return is_out ? std::string_view("out") : std::string_view(name);
  }

  static const TensorView& view_of(const kernary_argument& given, Storage<TensorView>* place) {
    const DLTensor& tensor = *given.value.tensor;
    TensorView& view = *std::launder(reinterpret_cast<TensorView*>(place));
    PackedMeta::assign_unchecked(view, dtype_from(tensor.dtype), device_from(tensor.device),
                                 tensor.ndim, tensor.shape, tensor.strides);
    view.data_ = data_of(tensor);
    view.read_only_ = given.read_only;
    return view;
  }

  [[gnu::noinline]] Argument convert(const kernary_argument& given);
  Argument value_of(const kernary_argument& given);
  const TensorList& keep(std::span<const DLTensor* const> tensors, bool is_read_only);

  std::span<const kernary_argument> given_;
  std::array<Storage<Argument>, max_arguments> arguments_;
  std::array<Storage<TensorView>, max_arguments> views_;
  std::unique_ptr<std::forward_list<TensorList>> lists_;
};

}  // namespace kernary::c_api
